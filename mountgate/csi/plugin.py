"""Start, call and stop a CSI plugin in a machine."""

import contextlib
import os
import shlex
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from mountgate.csi import deployment, extra, hints, messages
from mountgate.csi.messages import Answer, Message, Request
from mountgate.csi.subject import Deployment, PluginSubject
from mountgate.csi.supply import Supply
from mountgate.errors import (
    Crash,
    HungMount,
    SetupError,
    SubjectFailure,
    Timeout,
    Unavailable,
    Violation,
)
from mountgate.node.disks import filesystems, loops
from mountgate.node.planting.roots import RootPlan
from mountgate.node.sandbox.process import Command
from mountgate.node.secrets.needles import Sieve
from mountgate.node.stepping.client import Stepping
from mountgate.node.supervision import child
from mountgate.node.supervision.followed_output import FollowedOutput
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject

if TYPE_CHECKING:
    from mountgate.csi.wire import Outcome

M = TypeVar("M", bound=Message)
S = TypeVar("S", bound=Supply)

_EXIT_SECONDS = 0.25
"""How long after it has dropped a connection a plugin may turn out to have died."""
_LONGEST_CALL = 120
"""The kubelet's own deadline."""


class Plugin:
    def __init__(self, machine: Machine, plugin: Deployment) -> None:
        self.machine = machine
        self.volumes = plugin.volumes
        self.stepping: Stepping | None = None
        self.errors: list[str] = []
        """Each answer that was not OK."""
        self.printed = FollowedOutput()
        self.said = Sieve()
        """The whole text of each error passes through this."""
        self.supplies: list[Supply] = []
        self.is_running = False
        self._has_hung = self._has_started = False
        self._sandbox = machine.sandbox
        entry = plugin.entry
        self._entry = entry.in_root(machine.root.path) if isinstance(entry, Command) else entry

    def supply(self, kind: type[S]) -> S | None:
        return next((each for each in self.supplies if isinstance(each, kind)), None)

    def deploy(self, *, stepped: bool) -> None:
        """Start it for the first time. If that fails, nothing can be judged."""
        self._sandbox.call(deployment.prepare, self.machine.root)
        if "raw" in self.volumes.sources:
            with contextlib.suppress(PermissionError):  # Without root there will be no disk.
                self._sandbox.call(deployment.allow_devices, self.machine.root)
        self.machine.outputs["plugin.log"] = self.printed.text
        if isinstance(entry := self._entry, Command):
            variables = {k: v for each in self.supplies for k, v in each.variables().items()}
            self._entry = replace(entry, environment={**variables, **entry.environment})
        if stepped:
            self.stepping = Stepping(self._sandbox)
            self._entry = self.stepping.filtered(self._entry)
        try:
            self._start()
        except SubjectFailure as error:
            failure = SetupError(f"The plugin could not start. {error}")
            failure.add_note(self.machine.output())
            raise failure from None

    @property
    def is_answering(self) -> bool:
        """False if it is stopped, has died, or has left a call unanswered."""
        return self.is_running and not self._has_hung and not self._has_exited()

    def _start(self) -> None:
        entry = partial(deployment.enter, self.machine.root, self._entry)
        with open(os.devnull) as nothing:
            self.pid = self._sandbox.attach(entry, [nothing.fileno(), *self.printed.descriptors])
        is_listening = partial(self._sandbox.call, deployment.is_listening)
        self._wait_for(is_listening, f"listen on $CSI_ENDPOINT ({deployment.ENDPOINT})")
        self._assert_alive("before its first call")
        self._has_started = True
        self._namespace = self._sandbox.call(deployment.hold_namespace, self.pid)
        self.name = self.ask(messages.GetPluginInfo(), messages.PluginInfo).name
        if not self.name:
            raise Violation("GetPluginInfo answered OK, but with no name.")
        self._wait_for(self._is_ready, "answer Probe with `ready`")
        self.node_info = self.ask(messages.NodeGetInfo(), messages.NodeInfo)
        for supply in self.supplies:
            supply.register(self.name, self.node_info)
        self.is_running, self._has_hung = True, False

    def _is_ready(self) -> bool:
        (answer,) = self.call(messages.Probe())
        return answer.code == "UNIMPLEMENTED" or answer.reply == messages.Readiness()

    def _wait_for(self, condition: Callable[[], bool], to_do: str) -> None:
        seconds, errors = self.machine.seconds, len(self.errors)
        assert_alive = partial(self._assert_alive, f"before it could {to_do}")
        if not child.wait_for(condition, seconds, meanwhile=assert_alive, pause=0.002):
            last = f" {self.errors[-1]}." if self.errors[errors:] else ""
            raise Timeout(f"It did not {to_do} in {seconds:g} s.{last}")

    def _has_exited(self) -> bool:
        return self._sandbox.status(self.pid) is not None

    def _assert_alive(self, when: str) -> None:
        if (status := self._sandbox.status(self.pid)) is not None:
            raise Crash(f"The plugin {child.describe_exit(status)} {when}.")

    def stop(self, first_signal: int = signal.SIGKILL, *, keep_socket: bool = False) -> None:
        """End its container. After any signal but SIGKILL it gets a moment's grace."""
        self._sandbox.call(
            deployment.end, self.pid, self._namespace, first_signal, keep_socket=keep_socket
        )
        self.is_running = False

    def start_again(self) -> None:
        try:
            self._start()
        except SubjectFailure as error:
            raise Violation(f"The plugin does not start again. {error}") from None

    def caller(self, *requests: Request) -> Callable[[], list["Outcome"]]:
        """Return what makes these calls at the same time, when it is run in the node."""
        from mountgate.csi import calls  # It needs the csi extra.

        return calls.caller(requests, self._seconds)

    @property
    def _seconds(self) -> float:
        return min(self.machine.seconds, _LONGEST_CALL)

    def call(self, *requests: Request) -> list[Answer]:
        """Make these calls at the same time."""
        return self.checked(self._sandbox.call(self.caller(*requests)))

    def checked(self, outcomes: list["Outcome"]) -> list[Answer]:
        """Return the answers. An error is one, but death and silence are raised."""
        from mountgate.csi import calls

        answers = [*map(calls.answer, outcomes)]
        if stubs := self.machine.setup_process:
            stubs.catch_up()  # Or a provider that logs would block on a full pipe.
        errors = [answer for answer in answers if not answer.ok]
        self.errors += map(str, errors)
        self.said.feed("".join(f"{answer.text}\n" for answer in errors).encode(errors="replace"))
        self._has_hung |= any(answer.code == messages.SILENCE for answer in errors)
        for answer in errors:
            if answer.code == messages.SILENCE:
                raise Timeout(f"The plugin did not answer {answer.method} in {self._seconds:g} s.")
            if answer.is_hang_up and child.wait_for(self._has_exited, _EXIT_SECONDS):
                self._assert_alive(f"instead of answering {answer.method}")
        return answers

    def ask(self, request: Request, reply: type[M]) -> M:
        """Return the reply to a call that must succeed."""
        (answer,) = self.call(request)
        if not answer.ok or not isinstance(answer.reply, reply):
            raise Violation(f"{answer}.")
        return answer.reply

    def node_capabilities(self) -> frozenset[int]:
        return self.ask(messages.NodeGetCapabilities(), messages.Capabilities).types

    @cached_property
    def services(self) -> frozenset[int]:
        """The plugin's own capabilities. The kubelet never asks, so an error is no failure."""
        with contextlib.suppress(Violation):
            return self.ask(messages.GetPluginCapabilities(), messages.Capabilities).types
        return frozenset()

    @cached_property
    def controller_capabilities(self) -> frozenset[int]:
        """Empty if it has no controller."""
        with contextlib.suppress(Violation):
            if messages.CONTROLLER_SERVICE in self.services:
                return self.ask(messages.ControllerGetCapabilities(), messages.Capabilities).types
        return frozenset()

    @property
    def attaches(self) -> bool:
        """Whether its persistent volumes need ControllerPublishVolume."""
        offered = self.controller_capabilities
        return self.volumes.settings.attach and messages.ATTACHES_VOLUMES in offered

    def log(self) -> str:
        """Return the end of what it has printed."""
        return self.printed.text()

    def advise(self, failure: Exception) -> None:
        """Add to a failure's message the options that would supply what the plugin lacks."""
        errors = "\n".join([*self.errors, str(failure) if isinstance(failure, HungMount) else ""])
        given = [each.option for each in self.supplies]
        given += ["--csi-disk" for source in self.volumes.sources.values() if source.disks]
        # A log also tells of what the plugin could do without, so its errors come first.
        found = hints.advice(errors, given)
        found = found or hints.advice(self.log(), given, has_started=self._has_started)
        new = [each for each in found if each not in str(failure)]
        failure.args = (" ".join([str(failure), *new]),)

    def close(self) -> None:
        if any(source.disks for source in self.volumes.sources.values()):
            with contextlib.suppress(SubjectFailure, SetupError, OSError):
                self._sandbox.call(loops.make_all_writable)
        for supply in reversed(self.supplies):
            supply.close()
        self.printed.close()
        if self.stepping:
            self.stepping.close()


@contextlib.contextmanager
def running(
    pool: Pool, subject: Subject, root: RootPlan, *, stepped: bool = False, on_kubelet: bool = False
) -> Iterator[Plugin]:
    """Yield a plugin that runs in a fresh machine."""
    assert isinstance(subject, PluginSubject)
    if not extra.is_installed():
        raise Unavailable("csi", "mountgate's csi extra", f"Run: {extra.REMEDY}")
    node = subject.kubelet if on_kubelet and subject.kubelet else subject
    node = replace(node, has_threads=True, modules=(*subject.modules, "mountgate.csi.registrar"))
    with (
        pool.live_machine(node, root, shared=False) as machine,
        contextlib.closing(Plugin(machine, subject.plugin)) as plugin,
    ):
        for supplier in subject.plugin.suppliers:
            plugin.supplies.append(supplier(pool, machine))
        try:
            plugin.deploy(stepped=stepped and pool.may_step(node))
            yield plugin
        except (SetupError, Crash, HungMount, Timeout) as failure:
            plugin.advise(failure)
            raise


def try_out(pool: Pool, subject: Subject) -> None:
    """Fail if a user's plugin does not start, is not the one in --csi-volume, or lacks disks."""
    if not subject.is_builtin:
        with running(pool, subject, RootPlan()) as plugin:
            plugin.volumes.check_driver(plugin.name)
            for source in plugin.volumes.sources.values():
                if source.disks:
                    _require_disks(plugin, source.fs_type or "ext4")


def _require_disks(plugin: Plugin, fstype: str) -> None:
    """Without any disk there is nothing to judge, even where only the kernel is to blame."""
    try:
        plugin.machine.sandbox.call(filesystems.require_means, fstype)
    except Unavailable as lack:
        remedy = lack.remedy or (
            "Use Linux 5.8 or later, and load its modules: "
            f"sudo modprobe -a loop fuse {shlex.quote(fstype)}"
        )
        raise SetupError(f"--csi-disk needs {lack.facility}. {remedy}") from None
