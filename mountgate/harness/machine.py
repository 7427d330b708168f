"""A sandbox, a kubelet root in it, and a driver that has said hello."""

import contextlib
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass

from mountgate.drivers import protocol
from mountgate.drivers.connection import Connection
from mountgate.errors import Crash, ProtocolError, SetupError, Timeout, Unsupported, Violation
from mountgate.kernel import forks, mountinfo, syscalls
from mountgate.kernel.mountinfo import Mount
from mountgate.observe import files
from mountgate.sandbox import image, layout, roots
from mountgate.sandbox.client import Sandbox, Sandboxes
from mountgate.sandbox.layout import Blueprint
from mountgate.sandbox.process import Command
from mountgate.sandbox.roots import Layout


@dataclass(frozen=True)
class Subject:
    """An implementation under test, and how to start it."""

    title: str
    driver: Callable[[], object]
    """Called inside the node, with the protocol on its standard input and output."""
    blueprint: Blueprint
    timeout: float
    setup: Command | None = None


class Machine:
    def __init__(self, sandboxes: Sandboxes, subject: Subject, root: Layout = Layout.PLAIN) -> None:
        self.subject = subject
        self.agent: int | None = None
        """The process group that writes volumes, if the driver names it."""
        self.setup_mounts: set[Mount] = set()
        self.pins: list[str] = []
        self._namespaces = itertools.count(1)
        self.sandbox: Sandbox = sandboxes.create(subject.blueprint)
        try:
            self.run_setup()
            self.root = self.sandbox.call(roots.lay_out, subject.blueprint.kubelet_root, root)
            self.driver = Connection(self.sandbox.spawn(subject.driver), subject.timeout)
            self._greet()
        except BaseException:
            self.close()
            raise

    @property
    def seconds(self) -> float:
        return self.driver.seconds

    def _greet(self) -> None:
        images = {image.NAME: layout.IMAGE}
        hello = protocol.Hello(protocol.VERSION, self.root.path, images)
        try:
            self.greeting = self.driver.greet(hello)
        except SetupError as error:
            error.add_note(self.driver.process.stderr.decode(errors="replace"))
            raise

    def run_setup(self) -> None:
        if (setup := self.subject.setup) is None:
            return
        before = {*self.sandbox.call(mountinfo.read)}
        process = self.sandbox.spawn(setup, talks=False)
        try:
            status = process.wait(self.subject.timeout)
            failure = forks.describe_exit(status) if status else None
        except Timeout:
            failure = f"did not finish in {self.subject.timeout:g} s"
        except Crash:
            failure = "brought the node down"
        if failure:
            error = SetupError(f"--setup-cmd `{setup.line}` {failure}.")
            error.add_note(process.stderr.decode(errors="replace"))
            raise error
        self.setup_mounts |= {*self.sandbox.call(mountinfo.read)} - before

    def start_agent(self) -> None:
        if not (reply := self.driver.request(protocol.StartNode())).ok:
            raise Violation(f"The node agent did not start: {reply.error}")
        self.agent = reply.pid and self.checked_pid(reply.pid, "start-node")

    def stop_agent(self, kill: bool) -> None:
        if not (reply := self.driver.request(protocol.StopNode(kill))).ok:
            raise Violation(f"The node agent did not stop: {reply.error}")

    def checked_pid(self, pid: int, verb: str) -> int:
        if pid == 1 or not self.sandbox.call(forks.is_alive, pid):
            which = "is the harness's own" if pid == 1 else "does not exist"
            raise ProtocolError(
                f"The driver answered `{verb}` with PID {pid}, which {which}. "
                "Expected a running process, numbered as the node sees it."
            )
        return pid

    def unpin(self) -> None:
        while self.pins:
            self.sandbox.call(syscalls.umount, self.pins.pop(0), syscalls.MNT_DETACH)

    def reset(self) -> bool:
        """Make ready for another scenario, if the driver allows that."""
        if not self.greeting.reusable or self.driver.broken:
            return False
        self.sandbox.release_all_but(self.driver.process)
        self.driver.seconds, self.driver.process.stderr = self.subject.timeout, b""
        with contextlib.suppress(OSError, Crash, SetupError, Timeout, Unsupported):
            self.unpin()
            return self.driver.request(protocol.Reset()).ok
        return False

    def new_namespace(self) -> str:
        return f"mountgate-{next(self._namespaces)}"

    def state_of_others(self) -> frozenset[str]:
        """On a shared machine, what is under the root already and may change by itself."""
        if not self.greeting.reusable:
            return frozenset()
        pods = f"{self.root.real}/pods"
        top, below = (self.sandbox.call(files.listing, path) for path in (self.root.real, pods))
        return frozenset({*top, *below} - {pods})

    def output(self) -> str:
        """The end of what the implementation has printed and logged."""
        self.driver.process.catch_up()
        parts = [self.driver.process.stderr.decode(errors="replace")]
        with contextlib.suppress(Crash, SetupError, Timeout):
            for path in (layout.SYSTEMCTL_LOG, *self.greeting.logs):
                if text := self.sandbox.call(files.tail, path):
                    parts.append(f"--- {os.path.basename(path)}\n{text}")
        return "\n".join(filter(None, map(str.rstrip, parts)))

    def close(self) -> None:
        self.sandbox.close()
