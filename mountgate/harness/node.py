"""A sandbox with an implementation running in it."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from mountgate.drivers import protocol
from mountgate.drivers.protocol import Reply
from mountgate.errors import Crash, DataLoss, SetupError, Unsupported, Violation
from mountgate.harness import differences, manifests
from mountgate.harness.machine import Machine
from mountgate.harness.manifests import Use
from mountgate.harness.pod import Container, Pod
from mountgate.kernel import mountinfo, probes
from mountgate.kernel.mountinfo import Mount, MountTable, is_within
from mountgate.manifest.objects import Document
from mountgate.observe import files
from mountgate.sandbox import faults, image
from mountgate.sandbox.layout import DISKS, PRIVATE


class Footprint(NamedTuple):
    """What lies under the kubelet root."""

    entries: dict[str, int]
    mounts: MountTable


class Cycles:
    """Counts from 1. Every cycle ends with a check that no container gained or lost a mount."""

    def __init__(self, node: "Node", count: int) -> None:
        self._node = node
        self.count = count
        self.current: int | None = None

    def __iter__(self) -> Iterator[int]:
        for cycle in range(1, self.count + 1):
            self.current = cycle
            yield cycle
            self._node.assert_same_mount_points()
        self.current = None

    def at_least(self, count: int) -> "Cycles":
        self.count = max(self.count, count)
        return self


class Node:
    """One scenario's use of a machine. Its objects go in a Kubernetes namespace of their own."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.sandbox = machine.sandbox
        self.root = machine.root
        self.features = frozenset(machine.greeting.features)
        self.namespace = machine.new_namespace()
        self.scratch = f"{DISKS}/{self.namespace}"
        """A path on the node for this scenario's own files."""
        self.pods: list[Pod] = []
        self.refusals: list[str] = []
        """What the implementation said of each sync that failed. Evidence, never a verdict."""
        self.emulated = False
        self._others = machine.state_of_others()

    def request(self, request: protocol.Request) -> Reply:
        reply = self.machine.driver.request(request)
        if not reply.ok and isinstance(request, protocol.Apply | protocol.Delete):
            raise Violation(
                f"The implementation refused to {request.verb} valid objects: {reply.error}"
            )
        return reply

    def prepared(self, objects: Sequence[Document]) -> list[Document]:
        """Put objects in this namespace, and their containers on the stand-in image."""
        copies: list[Document] = msgspec.to_builtins(list(objects))
        for document in copies:
            document["metadata"].setdefault("namespace", self.namespace)
            if document["kind"] == "Pod":
                for container in document["spec"].get("initContainers", ()):
                    container["image"] = image.NAME
                for container in document["spec"]["containers"]:
                    container.update(image=image.NAME, command=list(image.IDLE), args=[])
        return copies

    def apply(self, *objects: Document) -> None:
        self.request(protocol.Apply(self.prepared(objects)))

    def delete(self, *objects: Document) -> None:
        if any(document["kind"] == "Pod" for document in objects):
            self.machine.unpin()
        self.request(protocol.Delete(self.prepared(objects)))

    def sync(self) -> None:
        """Returns when a whole cycle is done."""
        if not (reply := self.request(protocol.Sync())).ok:
            self.refusals.append(reply.error)

    def submit(self, objects: Sequence[Document]) -> Pod:
        """Apply a manifest that has one pod, and sync. The pod may or may not start."""
        (document,) = (document for document in objects if document["kind"] == "Pod")
        self.apply(*objects)
        self.sync()
        self.pods.append(Pod(self, document))
        return self.pods[-1]

    def start(self, objects: Sequence[Document]) -> Pod:
        """As `submit`, but the pod must start."""
        return self.submit(objects).running()

    def offer(
        self, *uses: Use, user: int | None = None, fs_group: int | None = None, name: str = "app"
    ) -> Pod:
        """Submit a pod with one container that has these mounts."""
        objects = [
            document for volume in manifests.volumes_of(uses) for document in volume.objects()
        ]
        return self.submit([*objects, manifests.pod(name, uses, user, fs_group)])

    def run(
        self, *uses: Use, user: int | None = None, fs_group: int | None = None, name: str = "app"
    ) -> Pod:
        """As `offer`, but the pod must start."""
        return self.offer(*uses, user=user, fs_group=fs_group, name=name).running()

    @contextlib.contextmanager
    def stopped(self, *, kill: bool = False) -> Iterator[None]:
        """The node agent is down inside the block, and has done one sync after it."""
        self.machine.stop_agent(kill)
        yield
        self.machine.start_agent()
        self.sync()

    def sync_until_killed(self, directory: str, at_change: int) -> bool:
        """Sync, killing the agent at its nth change in a directory. False if it made fewer."""
        if (group := self.machine.agent) is None:
            raise Unsupported("The driver gave no `pid` for start-node, so it cannot be killed.")
        tripwire = self.sandbox.spawn(partial(faults.kill_at_change, group, directory, at_change))
        if tripwire.exchange(b"", self.machine.seconds) is None:
            raise SetupError(f"Could not watch process group {group}: {tripwire.stderr!r}")
        crash = None
        try:
            self.sync()
        except Crash as error:
            crash = error
        killed = tripwire.exchange(b"", self.machine.seconds) == b"killed"
        if crash and not killed:
            raise crash
        return killed

    @contextlib.contextmanager
    def full(self, directory: str) -> Iterator[None]:
        """The tmpfs that holds a volume has room for one more page inside the block."""
        mount = self.sandbox.call(mountinfo.read).holding(directory)
        if mount.fstype != "tmpfs" or not is_within(mount.path, self.root.real):
            raise Violation(
                "The volume is on no tmpfs under the kubelet root, so it cannot be filled."
            )
        self.sandbox.call(faults.resize, mount.path, os.sysconf("SC_PAGE_SIZE"))
        yield
        self.sandbox.call(faults.resize, mount.path, 64 << 20)

    def keep_busy(self, mount_point: str) -> None:
        """Make removing a nested mount point fail as on an old kernel: emulated on a new one."""
        new_kernel = self.sandbox.call(probes.removes_foreign_mount_points, f"{PRIVATE}/probe")
        if new_kernel and self.sandbox.call(os.path.isdir, mount_point):
            self.machine.pins += self.sandbox.call(faults.pin, mount_point)
            self.emulated = True

    def write(self, path: str, data: bytes) -> None:
        self.sandbox.call(faults.write_files, {path: data})

    def files(self, *paths: str) -> files.Files:
        found = self.sandbox.call(files.named, *paths)
        found.place = "the node"
        return found

    def assert_intact(self, canaries: Mapping[str, bytes]) -> None:
        if (found := self.files(*canaries)) != canaries:
            difference = differences.of_files(found, canaries)
            raise DataLoss(str(difference), files=difference.files)

    def root_mount(self) -> Mount:
        return self.sandbox.call(mountinfo.read).holding(self.root.real)

    def mounts(self) -> MountTable:
        """The mounts under the kubelet root."""
        table = self.sandbox.call(mountinfo.read).beneath(self.root.real)
        return MountTable(m for m in table if not any(is_within(m.path, o) for o in self._others))

    def pod_directories(self) -> list[str]:
        found = self.sandbox.call(files.listing, f"{self.root.real}/pods")
        return [directory for directory in found if directory not in self._others]

    def footprint(self) -> Footprint:
        return Footprint(
            self.sandbox.call(files.inventory, self.root.real, self._others), self.mounts()
        )

    def files_holding(self, *values: bytes) -> list[str]:
        """The files under the kubelet root that contain any of these."""
        found = self.sandbox.call(files.containing, self.root.real, values)
        return [path for path in found if not any(is_within(path, other) for other in self._others)]

    def assert_no_growth(self, before: Footprint) -> None:
        now = self.footprint()
        grown = {
            "mounts": len(now.mounts) - len(before.mounts),
            "entries": len(now.entries) - len(before.entries),
            "bytes": sum(now.entries.values()) - sum(before.entries.values()),
        }
        for unit, amount in grown.items():
            if amount > 0:
                changed = sorted(now.entries.items() - before.entries.items())
                raise Violation(
                    f"The kubelet root has leaked {unit}: {amount} more than at first.",
                    mounts=differences.of_mounts(before.mounts, now.mounts),
                    files=[f"+ {path}" for path, _ in changed],
                )

    def changed_mounts(self) -> list[str]:
        """How the containers' mounts differ from when each was first seen."""
        return [line for container in self._containers() for line in container.changed_mounts()]

    def assert_same_mount_points(self) -> None:
        for container in self._containers():
            container.assert_same_mount_points()

    def _containers(self) -> list[Container]:
        return [container for pod in self.pods for container in pod.containers.values()]
