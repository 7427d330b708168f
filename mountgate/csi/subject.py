"""A CSI plugin as the subject of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from mountgate.csi.source import VolumeFile, VolumeKind
from mountgate.csi.supply import Supplier
from mountgate.node.sandbox.layout import PRIVATE
from mountgate.trial.subject import Subject

OWN_ROOT = f"{PRIVATE}/pods"
"""Where the reference keeps its pods, since the kubelet root is the plugin's and ours."""


class Deployment(NamedTuple):
    entry: Callable[[], object]
    """Becomes the plugin, which listens on `CSI_SOCKET`."""
    volumes: VolumeFile
    suppliers: tuple[Supplier, ...] = ()


@dataclass(frozen=True, kw_only=True)
class PluginSubject(Subject):
    """Its `driver` is the reference, which only runs containers."""

    plugin: Deployment
    disk_plugin: Deployment | None = None
    """The reference has a second plugin, for volumes on disks."""
    share_plugin: Deployment | None = None
    """And a third, for volumes on a file server."""
    kubelet: Subject | None = None
    """The real kubelet, if that is to call the plugin."""
    profiles: Sequence[str] | None = ("csi",)
    has_threads: bool = True

    def has_volumes(self, kind: VolumeKind) -> bool:
        return kind in self.serving(kind).plugin.volumes.sources

    def serving(self, kind: VolumeKind | None) -> Self:
        if self.disk_plugin and kind in ("disk", "raw"):
            return replace(self, plugin=self.disk_plugin)
        if self.share_plugin and kind == "share":
            return replace(self, plugin=self.share_plugin)
        return self
