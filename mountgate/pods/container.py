"""A container, as a scenario sees it."""

import contextlib
import posixpath
import shlex
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

from mountgate.errors import Violation
from mountgate.node.kernel import forks, mountinfo
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.node.observe import container, dead_mounts, files
from mountgate.node.observe.files import Files, Status
from mountgate.pods.bare_node import BareNode
from mountgate.pods.in_container import Reader
from mountgate.pods.listeners import Readers, Watcher
from mountgate.pods.reproducers import checks, seen, steps
from mountgate.trial import differences
from mountgate.trial.driver import protocol

if TYPE_CHECKING:
    from testinfra.host import Host


T = TypeVar("T")


def _points(table: MountTable) -> list[tuple[str, bool]]:
    return sorted((mount.path, mount.read_only) for mount in table)


class Container:
    """A container, as seen from inside it and with its own user's rights."""

    def __init__(self, node: BareNode, pod: str, name: str, namespace: str = "") -> None:
        self.node = node
        self.name = name
        self.refusal = ""
        """Why it is not running, in the implementation's words."""
        self.address = (namespace or node.namespace, pod, name)
        self.place = steps.Place(pod, name)
        self._pid: int | None = None
        self._first_mounts = MountTable()

    def _broken(self, check: checks.Check, violation: Violation) -> Violation:
        return self.node.journal.broken(check, violation)

    def is_running(self) -> bool:
        """Ask the driver whether the container runs, and check that the PID it gives exists."""
        runs = self._find()
        # If an `assert` fails next, it has wanted the other answer.
        self.node.journal.missed((checks.DoesNotStart if runs else checks.Runs)(self.place))
        return runs

    def _find(self) -> bool:
        if self._pid is None:
            reply = self.node.request(protocol.FindContainer(*self.address))
            self.refusal = reply.error or "the driver gave no PID and no reason"
            if reply.ok and reply.pid:
                self._pid = self.node.machine.checked_pid(reply.pid, "container")
                self._first_mounts = self.mounts()
        return self._pid is not None

    def is_alive(self) -> bool:
        """Tell whether the process that was last seen exists, whatever the driver says."""
        return self._pid is not None and self.node.sandbox.call(forks.is_alive, self._pid)

    def running(self) -> Self:
        """Return the container, and fail unless it runs."""
        if not self._find():
            refusal = Violation(f"Container {self.name} is not running: {self.refusal}")
            raise self._broken(checks.Runs(self.place), refusal)
        return self

    @property
    def pid(self) -> int:
        """Its main process, as the node numbers it."""
        return self.running()._pid or 0

    def restart(self) -> None:
        """Have it replaced by a new container."""
        old = self.pid
        self.node.request(protocol.RestartContainer(*self.address))
        self._pid = None
        if self._find() and self._pid == old:
            raise Violation(f"Container {self.name} was not restarted: it is the same process.")

    def expect_new_process(self) -> None:
        """Forget the process that was last seen. If the node has not replaced it, ask for that."""
        self._pid = None
        if not self._find():
            self.node.request(protocol.RestartContainer(*self.address))

    def look(self, function: Callable[..., T], *args: object) -> T:
        """Call an importable function inside the container's filesystem, as its user."""
        found: T = self.observe(container.look, partial(function, *args))
        return found

    def observe(self, function: Callable[..., T], *args: object) -> T:
        """Call an importable function in the node, with the container's PID as first argument."""
        pid = self.pid
        try:
            return self.node.sandbox.call(function, pid, *args)
        except OSError:
            if self.is_alive():
                raise
            raise Violation(f"Container {self.name} has stopped.") from None

    def mounts(self) -> MountTable:
        """Return its mount table. `path in table` asks whether a path is a mount point."""
        table = mountinfo.parse(self.observe(mountinfo.text_of))
        return seen.mounts(self.node.journal, self.place, table)

    def changed_mounts(self) -> list[str]:
        """Return how its mounts differ from when it was first seen, as lines."""
        with contextlib.suppress(Violation):
            return differences.of_mounts(self._first_mounts, self.mounts()) if self._pid else []
        return []

    def accept_mounts(self) -> None:
        """Accept the mounts that it has now as the expected ones, for later comparisons."""
        self._first_mounts = self.mounts() if self._pid else MountTable()

    def lost_mount_points(self) -> set[str]:
        """Return the paths that have lost their mount since it was first seen."""
        now = {mount.path for mount in self.mounts()}
        return {mount.path for mount in self._first_mounts} - now

    def assert_same_mount_points(self) -> None:
        """Fail if it has gained or lost a mount, or one has changed its `ro`."""
        first = self._first_mounts
        now = self.mounts() if self._pid else first
        if now != first and _points(now) != _points(first):
            change = differences.what_changed(first, now)
            failure = Violation(f"In container {self.name}: {change}", mounts=self.changed_mounts())
            if lost := self.lost_mount_points():
                self._broken(checks.IsMounted(self.place, min(lost)), failure)
            raise failure

    def files(self, directory: str) -> Files:
        """Return all that an application finds beneath a directory, by relative path."""
        return seen.files(self.node.journal, self.place, self.look(files.visible, directory))

    def read(self, *paths: str) -> Files:
        """Return those of these files that exist, by absolute path."""
        return seen.files(self.node.journal, self.place, self.look(files.named, *paths))

    def status(self, path: str) -> Status:
        """Return a file's `mode`, `group`, `inode` and `modified` time. It must exist."""
        if (found := self.look(files.status, path)) is None:
            absence = Violation(f"{path} is missing from the container.", files=[f"- {path}"])
            raise self._broken(checks.Shows(self.place, [{path: True}]), absence)
        return seen.status(self.node.journal, self.place, path, found)

    def try_creating(self, path: str) -> str:
        """Try to create a file. Returns `accepted`, or the name of the errno."""
        outcome = self.look(container.try_creating, path)
        return seen.write(self.node.journal, self.place, path, outcome)

    def mount_tmpfs(self, path: str) -> None:
        """Mount a tmpfs that holds one file, `inner`, as a privileged container could."""
        self.observe(container.mount_tmpfs, path)
        line = "mkdir -p {0} && mount -t tmpfs tmpfs {0}".format(shlex.quote(path))
        self.node.journal.note(steps.InContainer(self.place, line))

    def assert_read_only(self, file: str, directory: str | None = None) -> None:
        """Fail unless every kind of write to the file, and in the directory, gets EROFS."""
        self.status(file)
        outcomes = self.look(container.try_writes, file, directory)
        if wrong := {write: errno for write, errno in outcomes.items() if errno != "EROFS"}:
            failure = Violation(
                f"{directory or file} is not read-only: a write should fail with EROFS.",
                files=[f"! {write}: {errno}" for write, errno in wrong.items()],
            )
            path = file if "append" in wrong or not directory else f"{directory}/new"
            raise self._broken(seen.writing(self.place, path, "EROFS"), failure)
        if not (mount := self.mounts().holding(file)).read_only:
            raise Violation(f"The mount on {mount.path} does not show `ro`.", mounts=[f"! {mount}"])

    def assert_readable(self, path: str, content: bytes) -> None:
        """Have the container's own `ls` find a file, and its `cat` read these bytes."""
        host, (directory, name) = self.host, posixpath.split(path)
        user = f"User {host.check_output('id -u')}"
        listing = host.run("ls -a %s", directory)
        if name not in listing.stdout.splitlines():
            self.look(dead_mounts.assert_alive, directory)
            failure = Violation(f"{user} does not find {path} with ls. {listing.stderr}".rstrip())
            raise self._broken(checks.Succeeds(self.place, shlex.join(["ls", directory])), failure)
        if (read := host.run("cat %s", path)).stdout_bytes != content:
            failure = Violation(
                f"{user} does not get the right bytes from `cat {path}`. {read.stderr}".rstrip()
            )
            raise self._broken(checks.Shows(self.place, [{path: content}]), failure)

    def assert_writable(self, directory: str) -> None:
        """Have the container's own tools make, change and remove entries in a directory."""
        host, probe = self.host, f"{directory}/.probe"
        for command in ("mkdir %s", "touch %s/file", "chmod 600 %s/file", "rm -r %s"):
            if (done := host.run(command, probe)).failed:
                self.look(dead_mounts.assert_alive, directory)
                line = done.command.decode()
                failure = Violation(f"In the container, `{line}` fails: {done.stderr}")
                raise self._broken(checks.Succeeds(self.place, line), failure)

    def watch(self, *paths: str) -> Watcher:
        """Start inotify on these paths. The watcher's `events()` are those since the last call."""
        return Watcher(self.node.machine, self.pid, paths)

    def readers(
        self, directory: str, keys: list[str], mode: int = 0o644, group: int = 0
    ) -> Readers:
        """Read these keys after each system call of the writer. Where it cannot be paused like
        that, read them in a loop on every core."""
        reader = Reader(directory, keys, mode, group)
        return Readers(self.node, self.pid, reader, self.paths_on_node(directory))

    def paths_on_node(self, mount_point: str) -> list[str]:
        """Return the node's paths for what the container has mounted here, from mountinfo."""
        return self.observe(container.on_node, mount_point)

    @property
    def host(self) -> "Host":
        """The container as a testinfra host: commands run inside it, as its user."""
        from mountgate.node.observe.backend import ContainerBackend

        ran = partial(seen.command, self.node.journal, self.place)
        return ContainerBackend(
            self.node.sandbox, self.pid, self.node.machine.seconds, ran
        ).as_host()
