"""Give a volume its place on the node: a directory, a tmpfs, or a path that is the node's own."""

import os
import stat
from pathlib import Path

from mountgate.builtin.paths import joined
from mountgate.builtin.payload import NodeVolume, OperationError
from mountgate.builtin.writer.projector import quantity
from mountgate.kube.manifest.objects import VolumeSpec
from mountgate.node.kernel import mounts

_FILE_TYPES = {
    "Directory": stat.S_IFDIR,
    "File": stat.S_IFREG,
    "Socket": stat.S_IFSOCK,
    "CharDevice": stat.S_IFCHR,
    "BlockDevice": stat.S_IFBLK,
}


class Backing:
    def back(self, volume: NodeVolume, fs_group: int | None) -> None:
        """The last step is the one that `is_backed` sees, so that a kill leaves no half of it."""
        if host_path := volume.spec.host_path:
            self.create_host_path(volume.directory, host_path.type)
            self.check_host_path(volume.directory, host_path.type)
        elif not self.is_backed(volume):
            make = self.make_tmpfs if self.in_memory(volume.spec) else self.make_directory
            make(volume, *self.access(volume.spec, fs_group))

    def is_backed(self, volume: NodeVolume) -> bool:
        if not volume.directory.is_dir():
            return False
        if not self.in_memory(volume.spec):
            return True
        # os.path.ismount would resolve the whole path, in every sync.
        return volume.directory.stat().st_dev != joined(volume.directory, "..").stat().st_dev

    def in_memory(self, volume: VolumeSpec) -> bool:
        if volume.from_api:
            return volume.kind != "configMap"
        return volume.empty_dir is not None and volume.empty_dir.medium == "Memory"

    def access(self, volume: VolumeSpec, fs_group: int | None) -> tuple[int, int]:
        """Return the mode and the group of a volume's top directory."""
        return (0o777, 0) if fs_group is None else (stat.S_ISGID | 0o777, fs_group)

    def size(self, volume: VolumeSpec) -> int | None:
        limit = volume.empty_dir and volume.empty_dir.size_limit
        return int(quantity(limit)) if limit else None

    def make_tmpfs(self, volume: NodeVolume, mode: int, group: int) -> None:
        limit = f",size={size}" if (size := self.size(volume.spec)) else ""
        mounts.tmpfs(volume.directory, f"mode={stat.S_ISVTX | mode:o},gid={group}{limit}")

    def make_directory(self, volume: NodeVolume, mode: int, group: int) -> None:
        draft = volume.directory.with_name(f".{volume.directory.name}")
        draft.mkdir(parents=True, exist_ok=True)
        os.chown(draft, -1, group)
        draft.chmod(mode)
        draft.rename(volume.directory)

    def create_host_path(self, path: Path, kind: str) -> None:
        if kind in ("", "DirectoryOrCreate"):
            mounts.make_mount_point(path, directory=True)
        elif kind == "FileOrCreate" and not path.exists():
            path.touch(0o644)

    def check_host_path(self, path: Path, kind: str) -> None:
        wanted = _FILE_TYPES.get(kind.removesuffix("OrCreate"))
        if wanted and stat.S_IFMT(path.stat().st_mode) != wanted:
            raise OperationError(f"hostPath {path} is not of type {kind}")
