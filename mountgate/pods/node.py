"""A sandbox with an implementation running in it."""

import contextlib
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NoReturn

import msgspec

from mountgate.csi import pod_directories
from mountgate.errors import (
    DataLoss,
    SecretLeak,
    Unsupported,
    UsageError,
    Violation,
)
from mountgate.kube.manifest.objects import Document
from mountgate.mounts import host_paths
from mountgate.node.kernel import mountinfo, probes
from mountgate.node.kernel.mountinfo import Mount, MountTable, is_within
from mountgate.node.observe import files, processes
from mountgate.node.planting import faults, users
from mountgate.node.sandbox import image
from mountgate.node.sandbox.layout import DISKS, PRIVATE
from mountgate.node.sandbox.process import Command
from mountgate.node.sandbox.tripwire import Kill
from mountgate.node.secrets.needles import Needles
from mountgate.node.stepping.plan import Interruption, Look, Trace
from mountgate.pods import features, footprint, interruptions, manifests
from mountgate.pods.container import Container
from mountgate.pods.footprint import Footprint
from mountgate.pods.manifests import VolumeMount
from mountgate.pods.pod import Pod
from mountgate.pods.secrets import Secrets
from mountgate.text import first_of
from mountgate.trial import differences, harm
from mountgate.trial.driver import protocol
from mountgate.trial.driver.protocol import Reply
from mountgate.trial.machine import Machine
from mountgate.verdict.results import Method

_DIGITS = 16
"""The bytes that counters and times may gain."""


class Node:
    """A running node: the `node` fixture. Objects go in a Kubernetes namespace of their own."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.sandbox = machine.sandbox
        self.root = machine.root
        """The kubelet root: its `path`, and its `real` path without links."""
        self.features = frozenset(machine.greeting.features)
        """The optional features that the implementation declares."""
        self.namespace = machine.new_namespace()
        """Where objects go that name no namespace."""
        self.scratch = f"{DISKS}/{self.namespace}"
        """A path on the node for this scenario's own files."""
        self.pods: list[Pod] = []
        self.refusals: list[str] = []
        """What the implementation said of each sync that failed. Evidence, never a verdict."""
        self.emulated = False
        self.method: Method | None = None
        self.plantings = itertools.count()
        self._secrets = Secrets(self)
        self._protected: dict[str, bytes] = {}
        self._inherited: set[str] = set()
        """On a reused machine, what earlier scenarios' pods had left. It may go at any time."""
        for pod in machine.earlier_pods():
            self._inherited |= {pod, *self.sandbox.call(files.inventory, pod)}

    def request(self, request: protocol.Request) -> Reply:
        """Send a request of the driver protocol, and return the reply."""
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
        """Create or replace Secrets, ConfigMaps and Pods, without a sync."""
        documents = self.prepared(objects)
        for document in documents:
            security = document.get("spec", {}).get("securityContext") or {}
            if security.get("fsGroup") is not None and "fs-group" in self.machine.subject.lacks:
                raise Unsupported("It is judged --without fs-group.", "fs-group")
            if lacking := sorted(features.needed_by(document) - self.features):
                raise Unsupported(f"It does not declare {lacking[0]}.", lacking[0])
            self._secrets.note(document)
        self.request(protocol.Apply(documents))

    def delete(self, *objects: Document) -> None:
        """Delete objects, without a sync."""
        if any(document["kind"] == "Pod" for document in objects):
            self.machine.unpin()
        self.request(protocol.Delete(self.prepared(objects)))

    def sync(self) -> None:
        """Have the node do one whole cycle, and return when it is done."""
        if not (reply := self.request(protocol.Sync())).ok:
            self.refusals.append(reply.error)

    def submit(self, objects: Sequence[Document]) -> Pod:
        """Apply a manifest that has one pod, and sync. The pod may or may not start."""
        pods = [document for document in objects if document["kind"] == "Pod"]
        if len(pods) != 1:
            raise UsageError(f"The manifest must hold one object of kind Pod, not {len(pods)}.")
        self.apply(*objects)
        self.sync()
        self.pods.append(Pod(self, pods[0]))
        return self.pods[-1]

    def start(self, objects: Sequence[Document]) -> Pod:
        """Do as `submit` does, but the pod must start."""
        return self.submit(objects).running()

    def offer(
        self,
        *uses: VolumeMount,
        user: int | None = None,
        fs_group: int | None = None,
        name: str = "app",
    ) -> Pod:
        """Submit a pod with one container that has these mounts."""
        return self.submit(manifests.objects(*uses, user=user, fs_group=fs_group, name=name))

    def run(
        self,
        *uses: VolumeMount,
        user: int | None = None,
        fs_group: int | None = None,
        name: str = "app",
    ) -> Pod:
        """Do as `offer` does, but the pod must start."""
        return self.offer(*uses, user=user, fs_group=fs_group, name=name).running()

    @contextlib.contextmanager
    def stopped(self, *, kill: bool = False) -> Iterator[None]:
        """Keep the node agent down inside the block, then start it and sync."""
        self.machine.stop_agent(kill)
        yield
        self.machine.start_agent()
        self.sync()

    def reboot(self) -> None:
        """Lose the agent, the containers and every mount under the root, and sync. Disks stay."""
        running = [container for container in self._containers() if container.is_running()]
        self.machine.unpin()
        with self.stopped(kill=True):
            self.sandbox.call(users.kill, [container.pid for container in running])
            self.sandbox.call(pod_directories.unmount_all, self.root.real, itself=False)
        for container in running:
            container.expect_new_process()

    def submit_until_killed(self, objects: Sequence[Document], step: int) -> tuple[Pod, str]:
        """Do as `submit` does, but kill the agent at a step under the root, and sync again.

        Also returns the words for that step, which are empty if the set-up had fewer.
        """
        return interruptions.set_up_until_killed(self, objects, step)

    def sync_in_steps(
        self,
        directories: Sequence[str],
        look: Look | None,
        interruption: Interruption | None = None,
    ) -> Trace:
        """Sync, and [look at every state](writers.md#stepping) of these directories on the way.

        Without stepping, only the last state is seen. An agent that is killed is started again.
        """
        return interruptions.sync_in_steps(self, directories, look, interruption)

    def sync_until_killed(self, directory: str, at_change: int, pause: float = 0) -> Kill:
        """Sync, and kill the agent at its nth change in a directory. False if it made fewer.

        With a `pause`, the agent is first stopped until the directory has been still for so long.
        """
        return interruptions.sync_until_killed(self, directory, at_change, pause)

    def reject_harmless_kills(self) -> NoReturn:
        """End a scenario in which no kill was seen to cut an update short."""
        if isinstance(self.machine.subject.driver, Command):
            raise Violation(
                "No kill cut an update short: the `pid` of start-node is not the writer."
            )
        raise Unsupported(
            "The writer leaves the agent's process group, so it cannot be killed mid-write.",
            "a writer that stays in its process group",
        )

    @contextlib.contextmanager
    def full(self, directory: str) -> Iterator[None]:
        """Leave a volume's tmpfs room for only one more page, inside the block."""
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
        """Write a file on the node, with the directories above it."""
        self.sandbox.call(faults.write_files, {path: data})

    def plant(self, path: str, data: bytes) -> None:
        """Write a file that is not the implementation's, and `protect` it."""
        self.write(path, data)
        self._protected[path] = data

    def protect(self, *paths: str) -> None:
        """Fail as lost data if the scenario ends, in any way, with one of these files changed."""
        found = self.files(*paths)
        for path in paths:
            if not isinstance(data := found.get(path), bytes):
                raise UsageError(f"{path} cannot be protected, since it is no file on the node.")
            self._protected[path] = data

    def assert_protected_files_stay(self) -> None:
        if self._protected:
            self.assert_intact(self._protected)

    def mount_disk(self, path: str, flags: int = 0) -> None:
        """Mount a filesystem on the node. It holds one file, `theirs`."""
        self.sandbox.call(host_paths.disk, path, flags)

    def files(self, *paths: str) -> files.Files:
        """Return those of these files on the node that exist, by absolute path."""
        found = self.sandbox.call(files.named, *paths)
        found.place = "the node"
        return found

    def entries(self, directory: str) -> list[str]:
        """Return the paths of what is in a directory on the node."""
        return self.sandbox.call(files.listing, directory)

    def assert_intact(self, canaries: Mapping[str, bytes]) -> None:
        """Fail as lost data unless these files on the node have these bytes."""
        if (found := self.files(*canaries)) != canaries:
            difference = differences.of_files(found, canaries)
            raise DataLoss(str(difference), files=difference.files)

    def root_mount(self) -> Mount:
        """Return the mount that the kubelet root lies on."""
        return self.sandbox.call(mountinfo.read).holding(self.root.real)

    def mounts(self) -> MountTable:
        """Return the mounts under the kubelet root."""
        table = self.sandbox.call(mountinfo.read).beneath(self.root.real)
        return MountTable(mount for mount in table if mount.path not in self._inherited)

    def pod_directories(self) -> list[str]:
        """Return the entries of pods/ under the kubelet root."""
        found = self.sandbox.call(files.listing, f"{self.root.real}/pods")
        return [directory for directory in found if directory not in self._inherited]

    def footprint(self) -> Footprint:
        """Take stock of the kubelet root, for `assert_no_growth`."""
        found = self.sandbox.call(files.inventory, self.root.real)
        own = {path: size for path, size in found.items() if path not in self._inherited}
        return Footprint(own, self.mounts())

    def files_holding(self, *values: bytes) -> list[str]:
        """Return the files under the kubelet root that contain any of these, or their base64."""
        found = self.sandbox.call(files.containing, self.root.real, Needles(values))
        return [path for path in found if path not in self._inherited]

    def assert_secret_is_nowhere(self, *values: bytes, but_in: str | None = None) -> None:
        """Fail as a leaked secret if a file in the node holds one of these, or its base64."""
        found = self.files_holding(*values) + self._secrets.copies_outside_root(values)
        if copies := [path for path in found if not (but_in and is_within(path, but_in))]:
            what = "The secret is also" if but_in else "A secret that should be gone is still"
            raise SecretLeak(f"{what} in {first_of(copies)}.", files=[f"+ {c}" for c in copies])

    def harm_judged(self) -> contextlib.AbstractContextManager[None]:
        """Look for lost files and stray secrets after the block. Every scenario runs in one."""
        return harm.judged([self.assert_protected_files_stay, *self._secrets.checkers()])

    @property
    def secret_values(self) -> list[bytes]:
        return self._secrets.values

    def is_inherited(self, path: str) -> bool:
        """Tell whether an earlier scenario on this node has left a path."""
        return path in self._inherited

    def has_process_with_mount(self, path: str) -> bool:
        """Tell whether any process has a mount on this path, whatever the driver says."""
        return bool(self.sandbox.call(processes.with_mount_on, path))

    def assert_no_growth(self, before: Footprint) -> None:
        """Fail if the kubelet root has more mounts or entries than it had, or 17 more bytes."""
        footprint.assert_within(self.footprint, before, spare_bytes=_DIGITS)

    def steady_footprint(self, update: Callable[[int], object]) -> Footprint:
        """Call `update` with 0, 1 and so on until it adds no entry, for `assert_cleaned_up`."""
        return footprint.steady(self.footprint, update)

    def assert_cleaned_up(self, steady: Footprint) -> None:
        """Fail if the kubelet root has more mounts or entries than undisturbed updates leave."""
        footprint.assert_within(self.footprint, steady, spare_bytes=sys.maxsize)

    def changed_mounts(self) -> list[str]:
        """Return how the containers' mounts differ from when each was first seen."""
        return [line for container in self._containers() for line in container.changed_mounts()]

    def assert_same_mount_points(self) -> None:
        """Fail if any container has gained or lost a mount."""
        for container in self._containers():
            container.assert_same_mount_points()

    def _containers(self) -> list[Container]:
        return [container for pod in self.pods for container in pod.containers.values()]
