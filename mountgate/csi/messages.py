"""The calls of CSI 1.x that mountgate makes. Each field is annotated with its protobuf number.

The specification's other calls are in `controller_messages`.
"""

from typing import Annotated, ClassVar, NamedTuple

import msgspec

Map = dict[str, str]

CONTROLLER_SERVICE, HAS_TOPOLOGY = 1, 2
"""Capabilities of the plugin."""
CREATES_VOLUMES, ATTACHES_VOLUMES, ATTACHES_READ_ONLY = 1, 2, 8
"""Capabilities of the controller."""
STAGES, GIVES_STATISTICS, EXPANDS, TELLS_CONDITION = 1, 2, 3, 4
TELLS_WRITERS_APART, APPLIES_MOUNT_GROUP = 5, 6
"""Capabilities of the node."""
BYTES, INODES = 1, 2
"""The units of a volume's usage."""

UNCERTAIN = ("CANCELLED", "DEADLINE_EXCEEDED", "UNAVAILABLE", "RESOURCE_EXHAUSTED", "ABORTED")
"""After these the kubelet reckons that the work may have been done. Other errors are final."""
SILENCE = "nothing"
"""The code of an answer that did not come in time."""


class Message(msgspec.Struct, frozen=True, omit_defaults=True):
    """Also the reply of a call that returns nothing."""


class Request(Message, frozen=True):
    """A subclass is named after its method."""

    service: ClassVar[str] = "csi.v1.Node"
    reply: ClassVar[type[Message]] = Message
    is_stream: ClassVar[bool] = False
    """It is answered with any number of replies."""

    @classmethod
    def route(cls) -> str:
        return f"/{cls.service}/{cls.__name__}"


_LONGEST_TEXT = 600


class Answer(NamedTuple):
    method: str
    code: str
    """The name of a gRPC status."""
    text: str = ""
    reply: Message = Message()
    is_hang_up: bool = False
    """The connection was refused, or was closed with no answer."""
    stream: tuple[Message, ...] = ()
    """The replies to a call that is answered with a stream."""

    @property
    def ok(self) -> bool:
        return self.code == "OK"

    def __str__(self) -> str:
        text = f" ({self.text[:_LONGEST_TEXT]})" if self.text else ""
        return f"{self.method} answered {self.code}{text}"


class Refusal(Exception):
    """How a server answers with an error."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(code, text)
        self.code, self.text = code, text


class Kind(Message, frozen=True):
    type: Annotated[int, 1] = 0


class Capability(Message, frozen=True):
    rpc: Annotated[Kind, 1] = Kind()
    volume_expansion: Annotated[Kind, 2] = Kind()


class Capabilities(Message, frozen=True):
    """The three services list theirs in one shape."""

    capabilities: Annotated[list[Capability], 1] = []

    @classmethod
    def of(cls, *types: int) -> "Capabilities":
        return cls([Capability(Kind(each)) for each in types])

    @property
    def types(self) -> frozenset[int]:
        return frozenset(each.rpc.type for each in self.capabilities)


class PluginInfo(Message, frozen=True):
    name: Annotated[str, 1] = ""
    vendor_version: Annotated[str, 2] = ""
    manifest: Annotated[Map, 3] = {}


class GetPluginInfo(Request, frozen=True):
    service = "csi.v1.Identity"
    reply = PluginInfo


class GetPluginCapabilities(Request, frozen=True):
    service = "csi.v1.Identity"
    reply = Capabilities


class Flag(Message, frozen=True):
    value: Annotated[bool, 1] = False


class Readiness(Message, frozen=True):
    ready: Annotated[Flag, 1] = Flag(True)


class Probe(Request, frozen=True):
    service = "csi.v1.Identity"
    reply = Readiness


class Topology(Message, frozen=True):
    segments: Annotated[Map, 1] = {}


class NodeInfo(Message, frozen=True):
    node_id: Annotated[str, 1] = ""
    max_volumes_per_node: Annotated[int, 2] = 0
    accessible_topology: Annotated[Topology | None, 3] = None

    @property
    def segments(self) -> Map:
        return self.accessible_topology.segments if self.accessible_topology else {}


class NodeGetInfo(Request, frozen=True):
    reply = NodeInfo


class NodeGetCapabilities(Request, frozen=True):
    reply = Capabilities


class MountVolume(Message, frozen=True):
    fs_type: Annotated[str, 1] = ""
    mount_flags: Annotated[list[str], 2] = []
    volume_mount_group: Annotated[str, 3] = ""


class AccessMode(Message, frozen=True):
    mode: Annotated[int, 1] = 0


class VolumeCapability(Message, frozen=True):
    mount: Annotated[MountVolume | None, 2] = None
    access_mode: Annotated[AccessMode, 3] = AccessMode()
    block: Annotated[Message | None, 1] = None


class NodeStageVolume(Request, frozen=True):
    volume_id: Annotated[str, 1] = ""
    publish_context: Annotated[Map, 2] = {}
    staging_target_path: Annotated[str, 3] = ""
    volume_capability: Annotated[VolumeCapability, 4] = VolumeCapability()
    secrets: Annotated[Map, 5] = {}
    volume_context: Annotated[Map, 6] = {}


class NodeUnstageVolume(Request, frozen=True):
    volume_id: Annotated[str, 1] = ""
    staging_target_path: Annotated[str, 2] = ""


class NodePublishVolume(Request, frozen=True):
    volume_id: Annotated[str, 1] = ""
    publish_context: Annotated[Map, 2] = {}
    staging_target_path: Annotated[str, 3] = ""
    target_path: Annotated[str, 4] = ""
    volume_capability: Annotated[VolumeCapability, 5] = VolumeCapability()
    readonly: Annotated[bool, 6] = False
    secrets: Annotated[Map, 7] = {}
    volume_context: Annotated[Map, 8] = {}


class NodeUnpublishVolume(Request, frozen=True):
    volume_id: Annotated[str, 1] = ""
    target_path: Annotated[str, 2] = ""


class CapacityRange(Message, frozen=True):
    required_bytes: Annotated[int, 1] = 0
    limit_bytes: Annotated[int, 2] = 0


class Expanded(Message, frozen=True):
    capacity_bytes: Annotated[int, 1] = 0


class NodeExpandVolume(Request, frozen=True):
    reply = Expanded

    volume_id: Annotated[str, 1] = ""
    volume_path: Annotated[str, 2] = ""
    capacity_range: Annotated[CapacityRange, 3] = CapacityRange()
    staging_target_path: Annotated[str, 4] = ""
    volume_capability: Annotated[VolumeCapability, 5] = VolumeCapability()
    secrets: Annotated[Map, 6] = {}


class Usage(Message, frozen=True):
    available: Annotated[int, 1] = 0
    total: Annotated[int, 2] = 0
    used: Annotated[int, 3] = 0
    unit: Annotated[int, 4] = 0


class Condition(Message, frozen=True):
    abnormal: Annotated[bool, 1] = False
    message: Annotated[str, 2] = ""


class Statistics(Message, frozen=True):
    usage: Annotated[list[Usage], 1] = []
    volume_condition: Annotated[Condition, 2] = Condition()


class NodeGetVolumeStats(Request, frozen=True):
    reply = Statistics

    volume_id: Annotated[str, 1] = ""
    volume_path: Annotated[str, 2] = ""
    staging_target_path: Annotated[str, 3] = ""


class ControllerGetCapabilities(Request, frozen=True):
    service = "csi.v1.Controller"
    reply = Capabilities


class SnapshotSource(Message, frozen=True):
    snapshot_id: Annotated[str, 1] = ""


class VolumeSource(Message, frozen=True):
    volume_id: Annotated[str, 1] = ""


class ContentSource(Message, frozen=True):
    snapshot: Annotated[SnapshotSource | None, 1] = None
    volume: Annotated[VolumeSource | None, 2] = None


class TopologyRequirement(Message, frozen=True):
    requisite: Annotated[list[Topology], 1] = []
    preferred: Annotated[list[Topology], 2] = []


class CreatedVolume(Message, frozen=True):
    volume_id: Annotated[str, 2] = ""
    volume_context: Annotated[Map, 3] = {}
    capacity_bytes: Annotated[int, 1] = 0
    content_source: Annotated[ContentSource | None, 4] = None
    accessible_topology: Annotated[list[Topology], 5] = []


class Created(Message, frozen=True):
    volume: Annotated[CreatedVolume, 1] = CreatedVolume()


class CreateVolume(Request, frozen=True):
    service = "csi.v1.Controller"
    reply = Created

    name: Annotated[str, 1] = ""
    capacity_range: Annotated[CapacityRange, 2] = CapacityRange()
    volume_capabilities: Annotated[list[VolumeCapability], 3] = []
    parameters: Annotated[Map, 4] = {}
    secrets: Annotated[Map, 5] = {}
    volume_content_source: Annotated[ContentSource | None, 6] = None
    accessibility_requirements: Annotated[TopologyRequirement | None, 7] = None
    mutable_parameters: Annotated[Map, 8] = {}


class Attached(Message, frozen=True):
    publish_context: Annotated[Map, 1] = {}


class ControllerPublishVolume(Request, frozen=True):
    service = "csi.v1.Controller"
    reply = Attached

    volume_id: Annotated[str, 1] = ""
    node_id: Annotated[str, 2] = ""
    volume_capability: Annotated[VolumeCapability, 3] = VolumeCapability()
    secrets: Annotated[Map, 5] = {}
    volume_context: Annotated[Map, 6] = {}
    readonly: Annotated[bool, 4] = False


class Registration(Message, frozen=True):
    type: Annotated[str, 1] = ""
    name: Annotated[str, 2] = ""
    endpoint: Annotated[str, 3] = ""
    supported_versions: Annotated[list[str], 4] = []


class GetInfo(Request, frozen=True):
    """The kubelet asks this of a registrar."""

    service = "pluginregistration.Registration"
    reply = Registration


class NotifyRegistrationStatus(Request, frozen=True):
    service = "pluginregistration.Registration"

    plugin_registered: Annotated[bool, 1] = False
    error: Annotated[str, 2] = ""
