"""What Kubernetes knows of the volumes that a plugin is asked for, and of their pods."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from mountgate.csi.cloud.pattern import DiskPattern
from mountgate.csi.messages import Map
from mountgate.kube.manifest.located import Fields, Location

Lifecycle = Literal["inline", "persistent"]
LIFECYCLES: tuple[Lifecycle, ...] = ("inline", "persistent")
"""The two kinds of CSI volume. A scenario chooses with `@variants(lifecycle=...)`."""
VolumeKind = Lifecycle | Literal["disk", "raw", "share"]
"""`disk` and `raw` are persistent volumes of --csi-disk: with a filesystem, and raw block.
A `share` is a volume that a file server or a FUSE daemon serves."""
AccessMode = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]
FsGroupPolicy = Literal["ReadWriteOnceWithFSType", "File", "None"]

RESERVED = "csi.storage.k8s.io/"
"""The start of the keys that Kubernetes itself reads or adds."""


@dataclass(frozen=True)
class CsiSource:
    """What Kubernetes knows of a volume, or of each volume of a StorageClass."""

    lifecycle: Lifecycle
    driver: str = ""
    place: Location | None = None
    """Where the driver is named."""
    handle: str = ""
    """A persistent volume without one is made by CreateVolume."""
    attributes: Map = field(default_factory=dict)
    parameters: Map = field(default_factory=dict)
    secrets: Mapping[str, Map] = field(default_factory=dict)
    """By their use, such as `node-publish`."""
    fs_type: str = ""
    mount_flags: tuple[str, ...] = ()
    access_mode: AccessMode = "ReadWriteOnce"
    capacity: int = 64 << 20
    read_only: bool = False
    """The pod asks for that. Nothing else makes the kubelet send `readonly`."""
    is_attached_read_only: bool = False
    """A PersistentVolume's `csi.readOnly`, which only the attacher reads."""
    disks: DiskPattern | None = None
    """With this it is a pattern: each volume gets a handle like this one's, and its own disk."""
    is_raw: bool = False

    @property
    def is_static(self) -> bool:
        """Whether it is one volume, and no other can be had."""
        return bool(self.handle) and not self.disks


@dataclass(frozen=True)
class PodSettings:
    """What the CSIDriver and the pod say."""

    pod_info: bool = True
    attach: bool = True
    token_audiences: tuple[str, ...] = ()
    pod_name: str = "app"
    namespace: str = "default"
    service_account: str = "default"
    fs_group: int | None = None
    fs_group_policy: FsGroupPolicy = "ReadWriteOnceWithFSType"
    tokens_in_secrets: bool = False
    republishes: bool = False


@dataclass(frozen=True)
class VolumeFile:
    sources: Mapping[VolumeKind, CsiSource] = field(default_factory=dict)
    """With none, the plugin's capabilities decide."""
    settings: PodSettings = PodSettings()
    secrets: tuple[tuple[str, bytes], ...] = ()
    """Each key with its value, of every Secret in the file, used or not."""
    documents: tuple[Fields, ...] = ()
    """Every object in the file, for an API server."""
    workload: Fields | None = None
    """The one that each pod is made like."""

    def check_driver(self, name: str) -> None:
        for source in self.sources.values():
            if source.place and source.driver != name:
                raise source.place.refusal(
                    f"This volume is for the driver {source.driver!r}, but the plugin is {name!r}."
                )
