"""Hand each scenario a machine with the right implementation in it, and reuse those that allow."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from mountgate import csi
from mountgate.builtin.driver import Builtin
from mountgate.csi.plugin import Plugin
from mountgate.errors import Crash, SetupError, Timeout, Unavailable, UsageError, Violation
from mountgate.node.planting.roots import Layout, RootPlan
from mountgate.node.sandbox.client import Sandboxes
from mountgate.node.sandbox.layout import PRIVATE, Blueprint
from mountgate.node.stepping import seccomp
from mountgate.run import subjects
from mountgate.text import printable
from mountgate.trial.driver import protocol
from mountgate.trial.machine import Machine
from mountgate.trial.subject import Subject

_RUN_INSIDE = (
    "mountgate.builtin.driver",
    "mountgate.node.observe.container",
    "mountgate.node.observe.files",
    "mountgate.pods.in_container",
    "mountgate.writer.open_files",
    "mountgate.node.observe.processes",
    "mountgate.mounts.looking",
    "mountgate.teardown.snapshot",
    "mountgate.writer.states",
    "mountgate.node.observe.written",
    "mountgate.mounts.host_paths",
    "mountgate.teardown.planting.node",
    "mountgate.teardown.orphans.planting",
    "mountgate.node.planting.faults",
    "mountgate.node.sandbox.tripwire",
    "mountgate.node.stepping.stepper",
)
"""Keep `random` and `threading` out of these: their handlers would run in every fork."""
_RUN_BESIDE_PLUGINS = (
    "mountgate.csi.registrar",
    "mountgate.csi.publications",
    "mountgate.builtin.csi.serve",
)
"""These do bring in `threading`, and so get a server of their own."""


def by_profile(named: Sequence[Subject]) -> dict[str, Subject]:
    """Return who is judged on each profile. Two subjects for one profile are wrong usage."""
    claims: dict[str, Subject] = {}
    for subject in named:
        for profile in (each for each in subjects.profiles() if each in (subject.profiles or ())):
            if (rival := claims.setdefault(profile, subject)) is not subject:
                raise UsageError(
                    f"{rival.option} and {subject.option} both cover the {profile} profile. "
                    "Only options for different profiles combine."
                )
    return claims


class Pool:
    def __init__(self, named: Sequence[Subject] = ()) -> None:
        self._named = named
        self._resources = contextlib.ExitStack()
        self._idle: Machine | None = None
        self._passed_checks: set[object] = set()

    @cached_property
    def sandboxes(self) -> Sandboxes:
        return self._resources.enter_context(Sandboxes(_RUN_INSIDE))

    @cached_property
    def _csi_sandboxes(self) -> Sandboxes:
        if not csi.is_installed():
            raise Unavailable("csi", "mountgate's csi extra", f"Run: {csi.REMEDY}")
        return self._resources.enter_context(Sandboxes((*_RUN_INSIDE, *_RUN_BESIDE_PLUGINS)))

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """Who is judged on each profile."""
        return by_profile([self._greeted(subject) for subject in self._named])

    @cached_property
    def can_step(self) -> bool:
        with self.sandboxes.create(Blueprint()) as sandbox:
            return sandbox.call(seccomp.is_available)

    def _greeted(self, subject: Subject) -> Subject:
        if subject.profiles is not None:
            return subject
        with contextlib.closing(Machine(self.sandboxes, subject)) as machine:
            profiles = [each for each in machine.greeting.profiles if each in protocol.PROFILES]
            return replace(subject, title=machine.greeting.name, profiles=profiles)

    def title(self, greeted: bool = True) -> str:
        """Name who is under test. Until it has been `greeted`, a driver goes by its command."""
        named = self.subjects.values() if greeted else self._named
        return printable(" + ".join(dict.fromkeys(subject.title for subject in named)))

    def try_sandbox(self) -> None:
        """Fail once, and clearly, if this machine cannot make one."""
        self.sandboxes.create(replace(self._named[0], cgroups=False).blueprint).close()

    def try_host(self, profiles: Iterable[str]) -> None:
        """Fail once, and clearly, if this machine cannot run those who are judged on these."""
        for subject in (self.subjects[profile] for profile in profiles):
            self._try_host_for(subject.kubelet or subject)

    def _try_host_for(self, subject: Subject) -> None:
        if (check := subject.check_host) and check not in self._passed_checks:
            with self.sandboxes.create(subject.blueprint) as sandbox:
                sandbox.call(check)
            self._passed_checks.add(check)

    def try_plugin(self) -> None:
        """Fail once, and clearly, if a user's CSI plugin does not start or is the wrong one."""
        subject = self.subjects.get("csi")
        if subject and not subject.is_builtin:
            with self.running_plugin(subject, RootPlan()) as plugin:
                plugin.volumes.check_driver(plugin.name)

    @contextlib.contextmanager
    def running_plugin(
        self, subject: Subject, root: RootPlan, *, stepped: bool = False, on_kubelet: bool = False
    ) -> Iterator[Plugin]:
        """Yield a CSI plugin in a fresh machine, where the reference only runs containers."""
        assert subject.plugin
        runtime = replace(subject, driver=Builtin(own_root=f"{PRIVATE}/pods"))
        node = subject.kubelet if on_kubelet and subject.kubelet else runtime
        with (
            contextlib.closing(self._boot(self._csi_sandboxes, node, root)) as machine,
            contextlib.closing(Plugin(machine, subject.plugin)) as plugin,
        ):
            plugin.deploy(stepped=stepped and self._may_step(subject))
            yield plugin

    def _may_step(self, subject: Subject) -> bool:
        return not subject.surroundings.no_stepping and self.can_step

    @contextlib.contextmanager
    def dead_machine(self, subject: Subject, root: RootPlan) -> Iterator[Machine]:
        """Yield a fresh machine, with no node agent running."""
        without_cgroups = replace(subject, cgroups=False)
        with contextlib.closing(Machine(self.sandboxes, without_cgroups, root)) as machine:
            yield machine

    @contextlib.contextmanager
    def live_machine(
        self,
        subject: Subject,
        root: Layout | RootPlan = Layout.PLAIN,
        *,
        shared: bool = True,
        stepped: bool = False,
    ) -> Iterator[Machine]:
        """Yield a machine whose agent runs. It is kept for reuse if its driver allows that."""
        shared = shared and root is Layout.PLAIN
        stepped = stepped and self._may_step(subject)
        idle = shared and self._reuse(subject, stepped)
        plan = root if isinstance(root, RootPlan) else RootPlan(root)
        machine = idle or self._boot(self.sandboxes, subject, plan, stepped)
        try:
            yield machine
        finally:
            if shared and self._idle is None and machine.reset():
                self._idle = machine
            else:
                machine.close()

    def _reuse(self, subject: Subject, stepped: bool) -> Machine | None:
        idle, self._idle = self._idle, None
        if idle is None or (idle.subject is subject and bool(idle.stepping) == stepped):
            return idle
        idle.close()
        return None

    def _boot(
        self, sandboxes: Sandboxes, subject: Subject, root: RootPlan, stepped: bool = False
    ) -> Machine:
        self._try_host_for(subject)
        machine = Machine(sandboxes, subject, root, stepped=stepped)
        try:
            machine.driver.seconds = machine.timeout * subject.start_patience
            machine.start_agent()
            machine.driver.seconds = machine.timeout
        except BaseException as error:
            failure = error
            if isinstance(error, Crash | Timeout | Violation):
                failure = SetupError(f"The node could not start. {error}")
            failure.add_note(machine.output())
            machine.close()
            raise failure from None
        return machine

    def close(self) -> None:
        if self._idle:
            self._idle.close()
        self._resources.close()
