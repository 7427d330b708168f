"""A pod: its objects, its volumes on the node, and its end."""

import contextlib
import os
import posixpath
from collections.abc import Iterator, Mapping
from functools import partial

from mountgate.errors import ProtocolError, Violation
from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import MountTable, is_beneath
from mountgate.node.observe import files
from mountgate.pods.bare_node import BareNode
from mountgate.pods.container import Container
from mountgate.pods.manifests import Volume
from mountgate.pods.reproducers import checks, steps
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.orphans import planting, watch
from mountgate.trial.driver import protocol

_NUMBERS = 100
"""More than one planting of orphans takes for the names of its pods and disks."""


class Pod(Container):
    """A pod. It stands for its first container too, since most have only one."""

    def __init__(self, node: BareNode, document: Document) -> None:
        name, namespace = document["metadata"]["name"], document["metadata"].get("namespace", "")
        first, *others = (container["name"] for container in document["spec"]["containers"])
        super().__init__(node, name, first, namespace)
        self.document = document
        self.is_deleted = False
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
        self.is_deleted = True
        self.node.delete(self.document)

    @contextlib.contextmanager
    def orphaned(self, *hazards: str) -> Iterator[None]:
        """Delete the pod while the agent is down. Also plant the directories of two unknown pods,
        whose volume has these [hazards](hazards.md#dead-nodes). Fail if their data is lost."""
        number = _NUMBERS * next(self.node.plantings)
        plant = partial(planting.plant, hazards=Hazards.named(*hazards), first_number=number)
        self.node.journal.note(steps.StopKubelet())
        with watch.watched(self.node.machine, plant, are_removed=True):
            self.delete_and_start_agent()
            yield

    def delete_and_start_agent(self) -> None:
        self.delete()
        self.node.start_agent()
        self.node.sync()

    def find_volume(self, name: str) -> protocol.Reply:
        return self.node.request(protocol.FindVolume(*self.address[:2], name))

    def volume_path(self, name: str = "data") -> str:
        """Ask the driver where a volume is on the node, and check that the container mounts it."""
        reply = self.find_volume(name)
        if not reply.ok or not reply.path:
            raise Violation(f"Volume {name} has no path on the node: {reply.error or 'none given'}")
        path = self.node.sandbox.call(os.path.realpath, reply.path)
        holder = self.node.sandbox.call(mountinfo.read).holding(path)
        root = posixpath.normpath(posixpath.join(holder.root, posixpath.relpath(path, holder.path)))
        if not any(mount.origin == (holder.device, root) for mount in self.mounts()):
            raise ProtocolError(
                f"The driver answered `volume` with {reply.path!r}, which the container does not "
                f"mount. Expected the directory behind volume {name}."
            )
        return path

    def directory(self) -> str:
        """Return where the pod's state is: pods/UID, if it is laid out as a kubelet's."""
        return self._state_around(self.volume_path(self.document["spec"]["volumes"][0]["name"]))

    def state_directory(self) -> str:
        """Like `directory`, but trust the driver, so the pod need not run. Empty if it has none."""
        for volume in self.document["spec"]["volumes"]:
            if "hostPath" not in volume and (path := self.find_volume(volume["name"]).path):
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
            entries = [directory, *sorted(call(files.inventory, directory))]
            leftovers = Violation(
                f"The deleted pod has left {'a mount' if left else 'its directory'} behind.",
                mounts=[f"+ {mount}" for mount in left],
                files=[f"+ {path}" for path in entries],
            )
            raise self.node.journal.broken(checks.Goes(directory), leftovers)
        if self.is_alive():
            raise Violation("The deleted pod's container is still running.")
