"""A node whose agent is running, as far as its pods need it: objects go in, and it syncs."""

import itertools
from collections.abc import Sequence

import msgspec

from mountgate.errors import Unsupported, Violation
from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.node.observe import files
from mountgate.node.sandbox import image
from mountgate.node.sandbox.layout import DISKS
from mountgate.pods import features
from mountgate.pods.reproducers import steps
from mountgate.pods.reproducers.journal import Journal
from mountgate.trial.driver import protocol
from mountgate.trial.driver.protocol import Reply
from mountgate.trial.machine import Machine
from mountgate.trial.on_trial import NodeOnTrial


class BareNode(NodeOnTrial):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self.features = frozenset(machine.greeting.features)
        """The optional features that the implementation declares."""
        self.namespace = machine.new_namespace()
        """Where objects go that name no namespace."""
        self.scratch = f"{DISKS}/{self.namespace}"
        """A path on the node for this scenario's own files."""
        self.plantings = itertools.count()
        self.journal = Journal()
        self._inherited: set[str] = set()
        """On a reused machine, what earlier scenarios' pods had left. It may go at any time."""
        for pod in machine.earlier_pods():
            self._inherited |= {pod, *self.sandbox.call(files.inventory, pod)}

    def _take_note(self, document: Document) -> None:
        """Called with each object just before it is applied."""

    def request(self, request: protocol.Request) -> Reply:
        """Send a request of the driver protocol, and return the reply."""
        reply = self.journal.sent(request, self.machine.driver.request)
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
                    if container.get("image") not in self.machine.subject.images:
                        container["image"] = image.NAME
                    container.update(command=list(image.IDLE), args=[])
        return copies

    def apply(self, *objects: Document) -> None:
        """Create or replace Secrets, ConfigMaps and Pods, without a sync."""
        documents = self.prepared(objects)
        for document in documents:
            security = document.get("spec", {}).get("securityContext") or {}
            if security.get("fsGroup") is not None and "fs-group" in self.machine.subject.lacks:
                raise Unsupported(
                    "The pod has an fsGroup, and you gave --without fs-group.", "fs-group"
                )
            if lacking := sorted(features.needed_by(document) - self.features):
                raise Unsupported(
                    f"The driver does not declare the feature {lacking[0]}.", lacking[0]
                )
            self._take_note(document)
        self.request(protocol.Apply(documents))

    def delete(self, *objects: Document) -> None:
        """Delete objects, without a sync."""
        if any(document["kind"] == "Pod" for document in objects):
            self.machine.unpin()
        self.request(protocol.Delete(self.prepared(objects)))

    def sync(self) -> None:
        """Have the node bring every pod and volume up to date once, and wait until it has."""
        if not (reply := self.request(protocol.Sync())).ok:
            self.refusals.append(reply.error)

    def stop_agent(self, kill: bool = False) -> None:
        self.journal.note(steps.StopKubelet(kill))
        self.machine.stop_agent(kill)

    def start_agent(self) -> None:
        self.journal.note(steps.StartKubelet())
        self.machine.start_agent()

    def mounts(self) -> MountTable:
        """Return the mounts under the kubelet root."""
        table = mountinfo.parse(self.sandbox.call(mountinfo.text_of, "self"))
        return MountTable(m for m in table.beneath(self.root.real) if m.path not in self._inherited)

    def is_inherited(self, path: str) -> bool:
        """Tell whether an earlier scenario on this node has left a path."""
        return path in self._inherited
