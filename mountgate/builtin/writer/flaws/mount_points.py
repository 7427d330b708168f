"""Writers that mistreat a mount point in their volume."""

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.paths import directories_above, remove
from mountgate.builtin.payload import FileSet
from mountgate.builtin.writer.reference import DATA, Writer


class PrunesForeignPaths(Writer):
    """Deletes everything in a volume that is not a key, mount points too (kubernetes#57421)."""

    def is_current(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> bool:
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
    """Does not deliver the key `more-x` if another volume is mounted on `more`."""

    def visible_names(self, payload: FileSet, mount_points: Collection[str]) -> set[str]:
        names = super().visible_names(payload, mount_points)
        return {name for name in names if not name.startswith(tuple(mount_points))}


class RemovesFileMountPoints(Writer):
    """Spares mount points that are directories, but deletes those that are files."""

    def stale_paths(
        self, volume: Path, names: Collection[str], mount_points: Collection[str]
    ) -> list[Path]:
        strays = [volume / point for point in mount_points if (volume / point).is_file()]
        return [*super().stale_paths(volume, names, mount_points), *strays]


class RemovesMountPointWithKey(Writer):
    """Removes whatever has the name of a key that is gone, even a live mount point."""

    previous: Collection[str] = ()

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        names = os.listdir(volume / DATA) if (volume / DATA).exists() else []
        self.previous = {*names} - {path.partition("/")[0] for path in payload.files}
        super().write(volume, payload, mount_points)

    def stale_paths(
        self, volume: Path, names: Collection[str], mount_points: Collection[str]
    ) -> list[Path]:
        return [volume / name for name in self.previous if os.path.lexists(volume / name)]


class LinksFirstComponentOnly(Writer):
    """Silently fails to deliver the item `d/a` if a mount point has made `d` a real directory."""

    def visible_names(self, payload: FileSet, mount_points: Collection[str]) -> set[str]:
        return super().visible_names(payload, ())

    def link(self, volume: Path, names: Collection[str]) -> None:
        super().link(volume, [name for name in names if not os.path.lexists(volume / name)])


class SparesOnlyTopMountPoints(Writer):
    """Deletes the directory `a` although another volume is mounted on `a/b`."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        super().write(volume, payload, mount_points)
        known = {*mount_points, *(path.partition("/")[0] for path in payload.files)}
        for name in os.listdir(volume):
            if name not in known and not name.startswith(".."):
                remove(volume / name)


class RemovesFilesFromSubdirectories(Writer):
    """Deletes a mount point that is a file, if it lies in a subdirectory of the volume."""

    def stale_paths(
        self, volume: Path, names: Collection[str], mount_points: Collection[str]
    ) -> list[Path]:
        strays = [
            Path(entry)
            for directory in directories_above(mount_points)
            for entry in os.scandir(posixpath.join(volume, directory))
            if entry.is_file(follow_symlinks=False)
        ]
        return [*super().stale_paths(volume, names, mount_points), *strays]
