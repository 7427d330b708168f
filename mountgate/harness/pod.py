"""Pods and containers, as a scenario sees them."""

import contextlib
import os
import posixpath
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

from mountgate.drivers import protocol
from mountgate.errors import ProtocolError, Violation
from mountgate.harness import differences, orphans
from mountgate.harness.listeners import Readers, Watcher
from mountgate.harness.manifests import Volume
from mountgate.kernel import forks, mountinfo
from mountgate.kernel.mountinfo import MountTable, is_beneath
from mountgate.manifest.objects import Document
from mountgate.observe import container, files
from mountgate.observe.files import Files, Status
from mountgate.observe.listeners import Reader
from mountgate.spec.hazards import Hazards

if TYPE_CHECKING:
    from testinfra.host import Host

    from mountgate.harness.node import Node

T = TypeVar("T")


def _same_points(one: MountTable, other: MountTable) -> bool:
    def points(table: MountTable) -> list[tuple[str, bool]]:
        return sorted((mount.path, mount.read_only) for mount in table)

    return one == other or points(one) == points(other)


class Container:
    """A container, as seen from inside it and with its own user's rights."""

    def __init__(self, node: "Node", pod: str, name: str, namespace: str = "") -> None:
        self.node = node
        self.name = name
        self.refusal = ""
        """Why it is not running, in the implementation's words."""
        self.address = (namespace or node.namespace, pod, name)
        self._pid: int | None = None
        self._first_mounts = MountTable()

    def is_running(self) -> bool:
        """Ask the driver whether it runs. A PID that it gives is checked."""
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
        if not self.is_running():
            raise Violation(f"Container {self.name} is not running: {self.refusal}")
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
        if self.is_running() and self._pid == old:
            raise Violation(f"Container {self.name} was not restarted: it is the same process.")

    def expect_new_process(self) -> None:
        """Forget the process that was last seen. If the node has not replaced it, ask for that."""
        self._pid = None
        if not self.is_running():
            self.node.request(protocol.RestartContainer(*self.address))

    def _observe(self, work: Callable[[], T]) -> T:
        try:
            return self.node.sandbox.call(work)
        except OSError:
            if self.is_alive():
                raise
            raise Violation(f"Container {self.name} has stopped.") from None

    def look(self, function: Callable[..., T], *args: object) -> T:
        """Call a function of `observe` in the container's root, as the container's user."""
        return self._observe(partial(container.look, self.pid, partial(function, *args)))

    def observe(self, function: Callable[..., T], *args: object) -> T:
        """Call a function of `observe` in the node, with the container's PID first."""
        return self._observe(partial(function, self.pid, *args))

    def mounts(self) -> MountTable:
        """Return its mount table. `path in table` asks whether a path is a mount point."""
        return mountinfo.parse(self.observe(mountinfo.text_of))

    def changed_mounts(self) -> list[str]:
        """Return how its mounts differ from when it was first seen, as lines."""
        with contextlib.suppress(Violation):
            return differences.of_mounts(self._first_mounts, self.mounts()) if self._pid else []
        return []

    def accept_mounts(self) -> None:
        """Compare its mounts with those that it has now, from here on."""
        self._first_mounts = self.mounts() if self._pid else MountTable()

    def lost_mount_points(self) -> set[str]:
        """Return the paths that have lost their mount since it was first seen."""
        return {mount.path for mount in self._first_mounts} - {
            mount.path for mount in self.mounts()
        }

    def assert_same_mount_points(self) -> None:
        """Fail if it has gained or lost a mount, or one has changed its `ro`."""
        if self._pid and not _same_points(self.mounts(), self._first_mounts):
            change = differences.what_changed(self._first_mounts, self.mounts())
            raise Violation(f"In container {self.name}: {change}", mounts=self.changed_mounts())

    def files(self, directory: str) -> Files:
        """Return all that an application finds beneath a directory, by relative path."""
        return self.look(files.visible, directory)

    def read(self, *paths: str) -> Files:
        """Return those of these files that exist, by absolute path."""
        return self.look(files.named, *paths)

    def status(self, path: str) -> Status:
        """Return a file's `mode`, `group`, `inode` and `modified` time. It must exist."""
        if (found := self.look(files.status, path)) is None:
            raise Violation(f"{path} is missing from the container.", files=[f"- {path}"])
        return found

    def try_creating(self, path: str) -> str:
        """Try to create a file. Returns `accepted`, or the name of the errno."""
        return self.look(container.try_creating, path)

    def mount_tmpfs(self, path: str) -> None:
        """Mount a tmpfs that holds one file, `inner`, as a privileged container could."""
        self.observe(container.mount_tmpfs, path)

    def assert_read_only(self, file: str, directory: str | None = None) -> None:
        """Fail unless every kind of write to the file, and in the directory, gets EROFS."""
        self.status(file)
        outcomes = self.look(container.try_writes, file, directory)
        if wrong := {write: errno for write, errno in outcomes.items() if errno != "EROFS"}:
            raise Violation(
                f"Writes to {directory or file} do not get EROFS.",
                files=[f"! {write}: {errno}" for write, errno in wrong.items()],
            )
        if not (mount := self.mounts().holding(file)).read_only:
            raise Violation(f"The mount on {mount.path} does not show `ro`.", mounts=[f"! {mount}"])

    def assert_readable(self, path: str, content: bytes) -> None:
        """Have the container's own `ls` find a file, and its `cat` read these bytes."""
        host, (directory, name) = self.host, posixpath.split(path)
        user = f"User {host.check_output('id -u')}"
        listing = host.run("ls -a %s", directory)
        if name not in listing.stdout.splitlines():
            raise Violation(f"{user} does not find {path} with ls. {listing.stderr}".rstrip())
        if (read := host.run("cat %s", path)).stdout_bytes != content:
            raise Violation(f"{user} does not get the value of {path}. {read.stderr}".rstrip())

    def assert_writable(self, directory: str) -> None:
        """Have the container's own tools make, change and remove entries in a directory."""
        host, probe = self.host, f"{directory}/.probe"
        for command in ("mkdir %s", "touch %s/file", "chmod 600 %s/file", "rm -r %s"):
            if (done := host.run(command, probe)).failed:
                raise Violation(f"In the container, `{done.command.decode()}` fails: {done.stderr}")

    def watch(self, *paths: str) -> Watcher:
        """Start inotify on these paths. The watcher's `events()` are those since the last call."""
        return Watcher(self.node.machine, self.pid, paths)

    def readers(
        self, directory: str, keys: list[str], mode: int = 0o644, group: int = 0
    ) -> Readers:
        """Read these keys at each step of every update, or else race the writer on each core."""
        reader = Reader(directory, keys, mode, group)
        return Readers(self.node, self.pid, reader, self.paths_on_node(directory))

    def paths_on_node(self, mount_point: str) -> list[str]:
        """Return where the node shows what is mounted here, by the kernel's word alone."""
        return self.observe(container.on_node, mount_point)

    @property
    def host(self) -> "Host":
        """The container as a testinfra host: commands run inside it, as its user."""
        from mountgate.observe.backend import ContainerBackend

        return ContainerBackend(self.node.sandbox, self.pid, self.node.machine.seconds).as_host()


class Pod(Container):
    """A pod. It stands for its first container too, since most have only one."""

    def __init__(self, node: "Node", document: Document) -> None:
        name, namespace = document["metadata"]["name"], document["metadata"].get("namespace", "")
        first, *others = (container["name"] for container in document["spec"]["containers"])
        super().__init__(node, name, first, namespace)
        self.document = document
        self.containers: dict[str, Container] = {first: self}
        self.containers |= {other: Container(node, name, other, namespace) for other in others}

    def stage(self, volume: Volume, content: Mapping[str, bytes] | None) -> None:
        """Change what fills a volume, without a sync. None deletes its object."""
        if content is None:
            self.node.delete(*volume.objects())
        volume.content = content
        if volume.kind == "downwardAPI":
            self.document["metadata"]["annotations"] |= volume.annotations()
            self.node.apply(self.document)
        elif content is not None:
            self.node.apply(*volume.objects())

    def update(self, volume: Volume, content: Mapping[str, bytes] | None) -> None:
        """Change what fills a volume, and sync."""
        self.stage(volume, content)
        self.node.sync()

    def delete(self) -> None:
        """Delete the pod, without a sync."""
        self.node.pods.remove(self)
        self.node.delete(self.document)

    def orphaned(self, *hazards: str) -> contextlib.AbstractContextManager[None]:
        """Delete it while the agent is down, beside two orphans whose volume has these
        [hazards](hazards.md#dead-nodes). Their data must outlast the block."""
        return orphans.orphaned(self, Hazards.named(*hazards))

    def volume_path(self, name: str = "data") -> str:
        """Return where a volume is on the node. The kernel must agree that it is mounted."""
        namespace, pod, _ = self.address
        reply = self.node.request(protocol.FindVolume(namespace, pod, name))
        if not reply.ok or not reply.path:
            raise Violation(f"Volume {name} has no path on the node: {reply.error or 'none given'}")
        path = self.node.sandbox.call(os.path.realpath, reply.path)
        holder = self.node.sandbox.call(mountinfo.read).holding(path)
        root = posixpath.normpath(posixpath.join(holder.root, posixpath.relpath(path, holder.path)))
        if not any((mount.device, mount.root) == (holder.device, root) for mount in self.mounts()):
            raise ProtocolError(
                f"The driver answered `volume` with {reply.path!r}, which the container does not "
                f"mount. Expected the directory behind volume {name}."
            )
        return path

    def directory(self) -> str:
        """Return where the pod's state is: pods/UID, if it is laid out as a kubelet's."""
        return self._state_around(self.volume_path(self.document["spec"]["volumes"][0]["name"]))

    def state_directory(self) -> str:
        """Do as `directory` does for any pod, on the driver's word. Empty if there is none."""
        for volume in (each for each in self.document["spec"]["volumes"] if "hostPath" not in each):
            if path := self.node.request(
                protocol.FindVolume(*self.address[:2], volume["name"])
            ).path:
                return self._state_around(self.node.sandbox.call(os.path.realpath, path))
        return ""

    def _state_around(self, path: str) -> str:
        if not is_beneath(path, root := self.node.root.real):
            return path
        return posixpath.join(root, *posixpath.relpath(path, root).split("/")[:2])

    def assert_gone(self, directory: str) -> None:
        """Fail if a process, mount or entry is left of a pod that had its state there."""
        call = self.node.sandbox.call
        table = call(mountinfo.read) if directory else ()
        left = MountTable(mount for mount in table if mountinfo.is_within(mount.path, directory))
        if left or call(os.path.lexists, directory):
            raise Violation(
                f"The deleted pod has left {'a mount' if left else 'its directory'} behind.",
                mounts=[f"+ {mount}" for mount in left],
                files=[
                    f"+ {path}" for path in (directory, *sorted(call(files.inventory, directory)))
                ],
            )
        if self.is_alive():
            raise Violation("The deleted pod's container is still running.")
