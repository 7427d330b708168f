"""The calls of CSI 1.x that only a user's own scenario makes. None is for the node service."""

from typing import Annotated

from mountgate.csi.messages import (
    Capabilities,
    CapacityRange,
    Condition,
    CreatedVolume,
    Map,
    Message,
    Request,
    Topology,
    VolumeCapability,
)

_CONTROLLER = "csi.v1.Controller"
_GROUPS = "csi.v1.GroupController"
_METADATA = "csi.v1.SnapshotMetadata"


class DeleteVolume(Request, frozen=True):
    service = _CONTROLLER

    volume_id: Annotated[str, 1] = ""
    secrets: Annotated[Map, 2] = {}


class ControllerUnpublishVolume(Request, frozen=True):
    service = _CONTROLLER

    volume_id: Annotated[str, 1] = ""
    node_id: Annotated[str, 2] = ""
    secrets: Annotated[Map, 3] = {}


class Confirmed(Message, frozen=True):
    volume_context: Annotated[Map, 1] = {}
    volume_capabilities: Annotated[list[VolumeCapability], 2] = []
    parameters: Annotated[Map, 3] = {}
    mutable_parameters: Annotated[Map, 4] = {}


class Validation(Message, frozen=True):
    confirmed: Annotated[Confirmed | None, 1] = None
    message: Annotated[str, 2] = ""


class ValidateVolumeCapabilities(Request, frozen=True):
    service = _CONTROLLER
    reply = Validation

    volume_id: Annotated[str, 1] = ""
    volume_context: Annotated[Map, 2] = {}
    volume_capabilities: Annotated[list[VolumeCapability], 3] = []
    parameters: Annotated[Map, 4] = {}
    secrets: Annotated[Map, 5] = {}
    mutable_parameters: Annotated[Map, 6] = {}


class VolumeStatus(Message, frozen=True):
    published_node_ids: Annotated[list[str], 1] = []
    volume_condition: Annotated[Condition, 2] = Condition()


class VolumeEntry(Message, frozen=True):
    volume: Annotated[CreatedVolume, 1] = CreatedVolume()
    status: Annotated[VolumeStatus, 2] = VolumeStatus()


class Volumes(Message, frozen=True):
    entries: Annotated[list[VolumeEntry], 1] = []
    next_token: Annotated[str, 2] = ""


class ListVolumes(Request, frozen=True):
    service = _CONTROLLER
    reply = Volumes

    max_entries: Annotated[int, 1] = 0
    starting_token: Annotated[str, 2] = ""


class ControllerGetVolume(Request, frozen=True):
    service = _CONTROLLER
    reply = VolumeEntry

    volume_id: Annotated[str, 1] = ""


class ControllerModifyVolume(Request, frozen=True):
    service = _CONTROLLER

    volume_id: Annotated[str, 1] = ""
    secrets: Annotated[Map, 2] = {}
    mutable_parameters: Annotated[Map, 3] = {}


class Size(Message, frozen=True):
    value: Annotated[int, 1] = 0


class Capacity(Message, frozen=True):
    available_capacity: Annotated[int, 1] = 0
    maximum_volume_size: Annotated[Size | None, 2] = None
    minimum_volume_size: Annotated[Size | None, 3] = None


class GetCapacity(Request, frozen=True):
    service = _CONTROLLER
    reply = Capacity

    volume_capabilities: Annotated[list[VolumeCapability], 1] = []
    parameters: Annotated[Map, 2] = {}
    accessible_topology: Annotated[Topology | None, 3] = None


class Grown(Message, frozen=True):
    capacity_bytes: Annotated[int, 1] = 0
    node_expansion_required: Annotated[bool, 2] = False


class ControllerExpandVolume(Request, frozen=True):
    service = _CONTROLLER
    reply = Grown

    volume_id: Annotated[str, 1] = ""
    capacity_range: Annotated[CapacityRange, 2] = CapacityRange()
    secrets: Annotated[Map, 3] = {}
    volume_capability: Annotated[VolumeCapability | None, 4] = None


class Timestamp(Message, frozen=True):
    seconds: Annotated[int, 1] = 0
    nanos: Annotated[int, 2] = 0


class Snapshot(Message, frozen=True):
    size_bytes: Annotated[int, 1] = 0
    snapshot_id: Annotated[str, 2] = ""
    source_volume_id: Annotated[str, 3] = ""
    creation_time: Annotated[Timestamp, 4] = Timestamp()
    ready_to_use: Annotated[bool, 5] = False
    group_snapshot_id: Annotated[str, 6] = ""


class SnapshotEntry(Message, frozen=True):
    snapshot: Annotated[Snapshot, 1] = Snapshot()


class CreateSnapshot(Request, frozen=True):
    service = _CONTROLLER
    reply = SnapshotEntry

    source_volume_id: Annotated[str, 1] = ""
    name: Annotated[str, 2] = ""
    secrets: Annotated[Map, 3] = {}
    parameters: Annotated[Map, 4] = {}


class DeleteSnapshot(Request, frozen=True):
    service = _CONTROLLER

    snapshot_id: Annotated[str, 1] = ""
    secrets: Annotated[Map, 2] = {}


class GetSnapshot(Request, frozen=True):
    service = _CONTROLLER
    reply = SnapshotEntry

    snapshot_id: Annotated[str, 1] = ""
    secrets: Annotated[Map, 2] = {}


class Snapshots(Message, frozen=True):
    entries: Annotated[list[SnapshotEntry], 1] = []
    next_token: Annotated[str, 2] = ""


class ListSnapshots(Request, frozen=True):
    service = _CONTROLLER
    reply = Snapshots

    max_entries: Annotated[int, 1] = 0
    starting_token: Annotated[str, 2] = ""
    source_volume_id: Annotated[str, 3] = ""
    snapshot_id: Annotated[str, 4] = ""
    secrets: Annotated[Map, 5] = {}


class GroupControllerGetCapabilities(Request, frozen=True):
    service = _GROUPS
    reply = Capabilities


class GroupSnapshot(Message, frozen=True):
    group_snapshot_id: Annotated[str, 1] = ""
    snapshots: Annotated[list[Snapshot], 2] = []
    creation_time: Annotated[Timestamp, 3] = Timestamp()
    ready_to_use: Annotated[bool, 4] = False


class GroupSnapshotEntry(Message, frozen=True):
    group_snapshot: Annotated[GroupSnapshot, 1] = GroupSnapshot()


class CreateVolumeGroupSnapshot(Request, frozen=True):
    service = _GROUPS
    reply = GroupSnapshotEntry

    name: Annotated[str, 1] = ""
    source_volume_ids: Annotated[list[str], 2] = []
    secrets: Annotated[Map, 3] = {}
    parameters: Annotated[Map, 4] = {}


class DeleteVolumeGroupSnapshot(Request, frozen=True):
    service = _GROUPS

    group_snapshot_id: Annotated[str, 1] = ""
    snapshot_ids: Annotated[list[str], 2] = []
    secrets: Annotated[Map, 3] = {}


class GetVolumeGroupSnapshot(Request, frozen=True):
    service = _GROUPS
    reply = GroupSnapshotEntry

    group_snapshot_id: Annotated[str, 1] = ""
    snapshot_ids: Annotated[list[str], 2] = []
    secrets: Annotated[Map, 3] = {}


class Extent(Message, frozen=True):
    byte_offset: Annotated[int, 1] = 0
    size_bytes: Annotated[int, 2] = 0


class Extents(Message, frozen=True):
    block_metadata_type: Annotated[int, 1] = 0
    volume_capacity_bytes: Annotated[int, 2] = 0
    block_metadata: Annotated[list[Extent], 3] = []


class GetMetadataAllocated(Request, frozen=True):
    service = _METADATA
    reply = Extents
    is_stream = True

    snapshot_id: Annotated[str, 1] = ""
    starting_offset: Annotated[int, 2] = 0
    max_results: Annotated[int, 3] = 0
    secrets: Annotated[Map, 4] = {}


class GetMetadataDelta(Request, frozen=True):
    service = _METADATA
    reply = Extents
    is_stream = True

    base_snapshot_id: Annotated[str, 1] = ""
    target_snapshot_id: Annotated[str, 2] = ""
    starting_offset: Annotated[int, 3] = 0
    max_results: Annotated[int, 4] = 0
    secrets: Annotated[Map, 5] = {}
