"""Mistakes about one volume mounted inside another."""

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.mounts.mounter import Attachment, Bind, Mounter
from mountgate.builtin.payload import Payload
from mountgate.builtin.writer.reference import DATA, Writer
from mountgate.kube.manifest.objects import VolumeMount


class PrunesForeignPaths(Writer):
    """Takes whatever is not in the payload for stale, mount points too (kubernetes#57421)."""

    def is_current(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> bool:
        stale = self.stale_paths(volume, self.visible_names(payload, mount_points), mount_points)
        return not stale and super().is_current(volume, payload, mount_points)

    def stale_paths(
        self, volume: Path, names: Collection[str], mount_points: Collection[str]
    ) -> list[Path]:
        visible = (volume / name for name in os.listdir(volume) if not name.startswith(".."))
        foreign = [path for path in visible if path.name not in names]
        below = [inner for path in foreign if not path.is_symlink() for inner in path.rglob("*")]
        return sorted((*foreign, *below), reverse=True)


class SparesMountPointsByPrefix(Writer):
    """Takes `more-x` for a part of the mount point `more`, and does not deliver it."""

    def visible_names(self, payload: Payload, mount_points: Collection[str]) -> set[str]:
        names = super().visible_names(payload, mount_points)
        return {name for name in names if not name.startswith(tuple(mount_points))}


class RemovesFileMountPoints(Writer):
    """Spares the mount points that are directories, and takes any other file for a stray."""

    def stale_paths(
        self, volume: Path, names: Collection[str], mount_points: Collection[str]
    ) -> list[Path]:
        strays = [volume / point for point in mount_points if (volume / point).is_file()]
        return [*super().stale_paths(volume, names, mount_points), *strays]


class RemovesMountPointWithKey(Writer):
    """Removes whatever has the name of a key that is gone, even a live mount point."""

    previous: Collection[str] = ()

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        names = os.listdir(volume / DATA) if (volume / DATA).exists() else []
        self.previous = {*names} - {path.partition("/")[0] for path in payload.files}
        super().write(volume, payload, mount_points)

    def stale_paths(
        self, volume: Path, names: Collection[str], mount_points: Collection[str]
    ) -> list[Path]:
        return [volume / name for name in self.previous if os.path.lexists(volume / name)]


class LinksFirstComponentOnly(Writer):
    """Links only a path's first component, and says nothing if that name is taken."""

    def visible_names(self, payload: Payload, mount_points: Collection[str]) -> set[str]:
        return super().visible_names(payload, ())

    def link(self, volume: Path, names: Collection[str]) -> None:
        super().link(volume, [name for name in names if not os.path.lexists(volume / name)])


class RuntimeMakesMountPoints(Mounter):
    """Leaves nested mount points to the container runtime, and tells the writer nothing."""

    def mount_points(self, attachments: list[Attachment]) -> dict[str, dict[str, bool]]:
        return {}


class ProtectsTooEarly(Mounter):
    """Makes each mount read-only at once, before the mount points in it (kubernetes#121294)."""

    def populate(self, rootfs: Path, binds: list[Bind]) -> None:
        for bind in binds:
            super().populate(rootfs, [bind])


class CannotNestInReadOnly(RuntimeMakesMountPoints, ProtectsTooEarly):
    """Mounts read-only, and expects the runtime to make mount points there (kubernetes#60341)."""


class MountsInListedOrder(Mounter):
    """Does not sort, so a parent that is listed last covers its child."""

    def order(self, attachments: list[Attachment]) -> list[Attachment]:
        return attachments


class MountPointsAreDirectories(Mounter):
    """Makes a directory even where a file is to be mounted (kubernetes#61545)."""

    def needs_directory(self, inner: Attachment) -> bool:
        return True


class IgnoresImageLinks(Mounter):
    """Judges nesting by the text of mount paths alone (kubernetes#65835)."""

    def target(self, image: str, mount: VolumeMount) -> str:
        return posixpath.normpath(posixpath.join("/", mount.mount_path.lstrip("/")))


class KeepsMountPointType(Mounter):
    """Keeps a mount point although its optional key has come or gone, and it no longer fits."""

    def retype(self, point: Path, is_directory: bool) -> None:
        pass
