"""A sandbox, a kubelet root in it, and a driver that has said hello."""

import contextlib
import itertools
import os
from collections.abc import Callable
from dataclasses import replace

from mountgate.errors import (
    Crash,
    HungMount,
    ProtocolError,
    SetupError,
    Timeout,
    Unsupported,
    Violation,
)
from mountgate.node.kernel import forks, mountinfo, syscalls
from mountgate.node.kernel.mountinfo import Mount
from mountgate.node.observe import files, outside
from mountgate.node.planting import roots
from mountgate.node.planting.roots import Layout, RootPlan
from mountgate.node.sandbox import deadline, image, mount_tools, stubs
from mountgate.node.sandbox.client import Sandbox, Sandboxes
from mountgate.node.sandbox.layout import IMAGE, NO_OP_LOG
from mountgate.node.sandbox.process import Command, Process
from mountgate.node.secrets.needles import Needles
from mountgate.node.stepping.client import Stepping
from mountgate.node.supervision.child import describe_exit
from mountgate.trial.driver import protocol
from mountgate.trial.driver.connection import Connection
from mountgate.trial.subject import Subject

_tried_mount_tools: set[str] = set()


class Machine:
    def __init__(
        self,
        sandboxes: Sandboxes,
        subject: Subject,
        root: RootPlan | None = None,
        *,
        stepped: bool = False,
    ) -> None:
        layout, disk, elsewhere = root or RootPlan()
        path = elsewhere or subject.surroundings.kubelet_root
        self.subject = subject
        self.surroundings = replace(subject.surroundings, kubelet_root=path)
        self.timeout = subject.surroundings.timeout
        self.agent: int | None = None
        """The process group that writes volumes, if the driver names it."""
        self.setup_mounts: set[Mount] = set()
        self.setup_files: set[str] = set()
        """What --setup-cmd has written."""
        self.setup_process: Process | None = None
        """The last --setup-cmd. A daemon that it has left may still write to its output."""
        self.outputs: dict[str, Callable[[], str]] = {}
        """What returns the end of each log that is no file in the node, by its name."""
        self.pins: list[str] = []
        self.stepping: Stepping | None = None
        self.public_values: dict[bytes, None] = {}
        """What it has been sent in objects other than Secrets, and so may keep anywhere."""
        self._is_stopped = False
        self._first_pods: set[str] | None = None
        self._namespaces = itertools.count(1)
        self.sandbox: Sandbox = sandboxes.create(subject.blueprint)
        self.sandbox.seconds = lambda: subject.surroundings.timeout
        try:
            if layout is Layout.LINKED_PARENT:
                self.sandbox.call(roots.link_parent, path, disk)
            self._install_mount_tools()
            self._make_stubs()
            self.run_setup()
            self.root = self.sandbox.call(roots.lay_out, path, layout, disk)
            entry = subject.driver
            entry = entry.in_root(path) if isinstance(entry, Command) else entry
            if stepped:
                self.stepping = Stepping(self.sandbox)
                entry = subject.stepped_driver or self.stepping.filtered(entry)
            self.driver = Connection(self.sandbox.spawn(entry), self.timeout)
            self.sandbox.seconds = lambda: max(self.timeout, self.seconds)
            self._greet()
        except BaseException as error:
            self.close()
            if isinstance(error, HungMount):
                raise SetupError(f"--setup-cmd has left a mount that hangs. {error}") from None
            raise

    @property
    def seconds(self) -> float:
        return self.driver.seconds

    def _greet(self) -> None:
        images = {image.NAME: IMAGE}
        for name, outline in self.subject.images.items():
            images[name] = f"{IMAGE}-{len(images)}"
            self.sandbox.call(image.build_outline, images[name], outline)
        hello = protocol.Hello(protocol.VERSION, self.root.path, images)
        try:
            self.greeting = self.driver.greet(hello)
        except SetupError as error:
            error.add_note(self.driver.process.stderr.decode(errors="replace"))
            raise

    def run_setup(self) -> None:
        if (line := self.surroundings.setup_cmd) is None:
            return
        setup = self.surroundings.command(line)
        before = {*self.sandbox.call(mountinfo.read)}
        stock = self.sandbox.call(outside.look, [self.surroundings.kubelet_root])
        process = self.setup_process = self.sandbox.spawn(setup, talks=False)
        try:
            status = process.wait(self.timeout)
            failure = describe_exit(status) if status else None
        except Timeout:
            failure = f"did not finish in {self.timeout:g} s"
        except Crash:
            failure = "killed the node that it ran in"
        if failure:
            error = SetupError(f"--setup-cmd `{setup.line}` {failure}.{self.hung_mounts()}")
            error.add_note(process.stderr.decode(errors="replace"))
            raise error
        self.setup_mounts |= {*self.sandbox.call(mountinfo.read)} - before
        now = self.sandbox.call(outside.look, [self.surroundings.kubelet_root])
        self.setup_files |= outside.written(stock, now)
        self._make_stubs()  # It may have installed the real programs.

    def _install_mount_tools(self) -> None:
        if directory := self.surroundings.mount_tools:
            search_path = self.surroundings.environment()["PATH"]
            self.sandbox.call(mount_tools.install, directory, search_path)
            if directory not in _tried_mount_tools:
                self.sandbox.call(mount_tools.try_out, directory)
                _tried_mount_tools.add(directory)

    def _make_stubs(self) -> None:
        if names := self.surroundings.stub:
            search_path = self.surroundings.environment()["PATH"]
            self.sandbox.call(stubs.make_no_ops, names, search_path, self.setup_files)

    def hung_mounts(self) -> str:
        """Return a sentence to add to a time-out, if somebody is waiting for a mount."""
        hung = self.sandbox.hung_mounts()
        return f" {deadline.named(hung)} does not answer." if hung.paths else ""

    def start_agent(self) -> None:
        if not (reply := self.driver.request(protocol.StartNode())).ok:
            raise Violation(f"The node agent did not start: {reply.error}")
        self._is_stopped = False
        self.agent = reply.pid and self.checked_pid(reply.pid, "start-node")

    def stop_agent(self, kill: bool) -> None:
        self._is_stopped = True
        if not (reply := self.driver.request(protocol.StopNode(kill))).ok:
            raise Violation(f"The node agent did not stop: {reply.error}")

    def checked_pid(self, pid: int, verb: str) -> int:
        if pid == 1 or not self.sandbox.call(forks.is_alive, pid):
            which = "belongs to mountgate" if pid == 1 else "does not exist"
            raise ProtocolError(
                f"The driver answered `{verb}` with PID {pid}, which {which}. "
                "It must be a running process, with the PID that it has inside the node."
            )
        return pid

    def unpin(self) -> None:
        while self.pins:
            self.sandbox.call(syscalls.umount, self.pins.pop(0), syscalls.MNT_DETACH)

    def reset(self) -> bool:
        """Make ready for another scenario, if the driver allows that."""
        if not self.greeting.reusable or self.driver.broken or self._is_stopped:
            return False
        if self.sandbox.has_hung:
            return False
        self.sandbox.release_all_but(self.driver.process)
        self.driver.seconds, self.driver.process.log = self.timeout, b""
        with contextlib.suppress(OSError, Crash, HungMount, SetupError, Timeout, Unsupported):
            self.unpin()
            if self.stepping:
                self.stepping.begin(None)
                self.stepping.look_for(Needles())
            return self.driver.request(protocol.Reset()).ok
        return False

    def new_namespace(self) -> str:
        return f"mountgate-{next(self._namespaces)}"

    def earlier_pods(self) -> list[str]:
        """Return the directories that earlier scenarios have added to pods/ on a reused machine."""
        if not self.greeting.reusable:
            return []
        found = {*self.sandbox.call(files.listing, f"{self.root.real}/pods")}
        if self._first_pods is None:
            self._first_pods = found
        return sorted(found - self._first_pods)

    def printed(self) -> str:
        """Return the end of the driver's standard error, which has its commands' output too."""
        self.driver.process.catch_up()
        return self.driver.process.log.decode(errors="replace")

    def logs(self) -> list[str]:
        """Return the ends of the log files, each under a heading."""
        found = []
        with contextlib.suppress(Crash, HungMount, SetupError, Timeout):
            for path in (NO_OP_LOG, *self.greeting.logs):
                if text := self.sandbox.call(files.tail, path):
                    found.append(f"--- {os.path.basename(path)}\n{text.rstrip()}")
        for name, read in self.outputs.items():
            if text := read()[-files.LOG_TAIL :].rstrip():
                found.append(f"--- {name}\n{text}")
        return found

    def output(self) -> str:
        """Return the end of what the implementation has printed and logged."""
        self.driver.process.catch_up()
        printed = self.driver.process.stderr.decode(errors="replace").rstrip()
        return "\n".join(filter(None, (printed, *self.logs())))

    def close(self) -> None:
        # A node with cgroups may hold a real cluster, whose memory the next one needs.
        self.sandbox.close(wait=self.subject.cgroups)
        if self.stepping:
            self.stepping.close()
