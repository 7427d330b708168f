"""--csi-sidecar-cmd: a program that runs in each pod before its containers, and serves a volume."""

import contextlib
import signal
import socket
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mountgate.csi import deployment, pod_directories, publications
from mountgate.csi.messages import Answer
from mountgate.csi.requests import Requests
from mountgate.csi.subject import Deployment
from mountgate.csi.supply import Supply
from mountgate.errors import SetupError, Violation
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount
from mountgate.node.sandbox.process import Command
from mountgate.node.supervision import child
from mountgate.node.supervision.followed_output import FollowedOutput
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool

EMPTY_DIR = "sidecar"
"""The name of the emptyDir that each pod has for it."""


def added_to(plugin: Deployment, command: Command) -> Deployment:
    return plugin._replace(suppliers=(*plugin.suppliers, partial(Sidecars, command)))


def _empty_dir(requests: Requests) -> str:
    return f"{requests.pod_directory}/volumes/kubernetes.io~empty-dir/{EMPTY_DIR}"


def _variables(requests: Requests) -> dict[str, str]:
    return {
        "SIDECAR_DIR": deployment.SIDECAR_DIR,
        "POD_DIR": requests.pod_directory,
        "POD_UID": requests.uid,
        "POD_NAME": requests.pod.pod_name,
        "POD_NAMESPACE": requests.pod.namespace,
        "VOLUME_NAME": requests.name,
        "VOLUME_ID": requests.volume_id,
        "TARGET_PATH": requests.target,
    }


class NotServed(Violation):
    """A sidecar has started, and yet its target does not answer."""


class _Container(NamedTuple):
    pid: int
    namespace: int


class Sidecars(Supply):
    """One for each target.

    A pod's containers start some time after the OK to its publish, and the kubelet may make other
    calls in between. So a sidecar starts only when something is about to look at its target.
    """

    option = "--csi-sidecar-cmd"

    def __init__(self, command: Command, _: Pool, machine: Machine) -> None:
        self._command = command.in_root(machine.root.path)
        self._machine, self._sandbox = machine, machine.sandbox
        self._due: set[str] = set()
        self._running: dict[str, _Container] = {}
        self._served: dict[str, list[Mount]] = {}
        self.printed = FollowedOutput()
        machine.outputs["sidecar.log"] = self.printed.text

    def logs(self) -> Mapping[str, FollowedOutput]:
        return {"sidecar": self.printed}

    def before(self, call: str, requests: Requests) -> None:
        if call == "publish":
            self._sandbox.call(pod_directories.make_empty_dir, _empty_dir(requests))
        elif call == "unpublish":
            self.end(requests, signal.SIGTERM)

    def after(self, call: str, requests: Requests, answer: Answer) -> None:
        if call == "publish" and answer.ok and not requests.source.is_raw:
            self._due.add(requests.target)

    def end(self, requests: Requests, first_signal: int = signal.SIGKILL) -> None:
        self._due.discard(requests.target)
        self._end(requests.target, first_signal)

    def _end(self, target: str, first_signal: int = signal.SIGKILL) -> None:
        if container := self._running.pop(target, None):
            self._sandbox.call(deployment.end_container, *container, first_signal)

    def start_if_due(self, requests: Requests, real_target: str) -> None:
        """Return once the target answers, as a startup probe would.

        If the target has lost the mount that it served, it is started again after the next OK.
        """
        if (target := requests.target) not in self._due:
            return
        self._due.remove(target)
        if target in self._running:
            is_same = self._served.get(target) == self._mounts_on(real_target)
            # A new mount may get the numbers of an old one, but it has a request waiting.
            is_new = self._status(target) is not None and self._is_waiting(real_target)
            if is_same and not is_new:
                return
            self._end(target)
        self._running[target] = self._start(requests)
        self._await_answer(target, real_target)
        self._served[target] = self._mounts_on(real_target)

    def _start(self, requests: Requests) -> _Container:
        variables = {**self._command.environment, **_variables(requests)}
        command = replace(self._command, environment=variables)
        entry = partial(deployment.enter_sidecar, _empty_dir(requests), command)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                pid = self._sandbox.attach(entry, [theirs.fileno(), *self.printed.descriptors])
            ours.settimeout(self._machine.seconds)
            with contextlib.suppress(OSError):
                if ours.recv(1):
                    return _Container(pid, self._sandbox.call(deployment.hold_namespace, pid))
        raise SetupError("mountgate could not give the sidecar its emptyDir.")

    def _status(self, target: str) -> int | None:
        return self._sandbox.status(self._running[target].pid)

    def _mounts_on(self, path: str) -> list[Mount]:
        return self._sandbox.call(mountinfo.read).stack(path)[:1]

    def _is_waiting(self, path: str) -> bool:
        return path in self._sandbox.hung_mounts().paths

    def _await_answer(self, target: str, real_target: str) -> None:
        seconds = self._machine.seconds

        def assert_running() -> None:
            if (status := self._status(target)) is not None:
                raise NotServed(
                    f"NodePublishVolume said OK, but the sidecar {child.describe_exit(status)} "
                    "instead of serving the volume."
                )

        is_mounted = partial(self._mounts_on, real_target)
        if not child.wait_for(is_mounted, seconds, meanwhile=assert_running, pause=0.002):
            raise NotServed(
                f"NodePublishVolume said OK, but {seconds:g} s after the sidecar's start, "
                "nothing is mounted on the target."
            )
        probe = self._sandbox.spawn(partial(publications.is_alive, real_target), talks=False)
        try:
            has_ended = child.wait_for(
                lambda: probe.status() is not None, seconds, meanwhile=assert_running, pause=0.002
            )
        finally:
            self._sandbox.release(probe)
        if not has_ended:
            raise NotServed(f"The sidecar did not serve the volume in {seconds:g} s.")
        if not self._sandbox.call(publications.is_alive, real_target):
            # Its descriptor is closed a moment before it has exited, and that tells more.
            child.wait_for(lambda: False, 0.25, meanwhile=assert_running)

    def close(self) -> None:
        self.printed.close()
