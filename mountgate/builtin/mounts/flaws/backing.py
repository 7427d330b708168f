"""Mistakes in giving a volume its place on the node."""

import functools
import os
from pathlib import Path

from mountgate.builtin.mounts.backing import Backing
from mountgate.builtin.payload import NodeVolume
from mountgate.kube.manifest.objects import VolumeSpec
from mountgate.node.kernel import mounts


class KeepsSecretsOnDisk(Backing):
    """Mounts no tmpfs, so secrets are written to the node's disk."""

    def in_memory(self, volume: VolumeSpec) -> bool:
        return False


class MountsTmpfsEverySync(Backing):
    """Does not notice that a volume is mounted already."""

    def is_backed(self, volume: NodeVolume) -> bool:
        return not self.in_memory(volume.spec) and super().is_backed(volume)


class RemountsAfterRestart(Backing):
    """Forgets its mounts when it restarts, and mounts a new tmpfs over each (csi-lib#74)."""

    @functools.cached_property
    def mounted(self) -> set[Path]:
        return set()

    def is_backed(self, volume: NodeVolume) -> bool:
        known = volume.directory in self.mounted or not self.in_memory(volume.spec)
        self.mounted.add(volume.directory)
        return known and super().is_backed(volume)


class TrustsReadyMarker(Backing):
    """Trusts a file that says a volume is mounted, even after a reboot (kubernetes#7958)."""

    def is_backed(self, volume: NodeVolume) -> bool:
        return volume.directory.with_suffix(".ready").exists() or super().is_backed(volume)

    def make_tmpfs(self, volume: NodeVolume, mode: int, group: int) -> None:
        super().make_tmpfs(volume, mode, group)
        volume.directory.with_suffix(".ready").touch()


class KeepsEmptyDirInMemory(Backing):
    """Gives every emptyDir a tmpfs, so that a reboot empties it."""

    def in_memory(self, volume: VolumeSpec) -> bool:
        return volume.kind == "emptyDir" or super().in_memory(volume)


class IgnoresMedium(Backing):
    """Puts an emptyDir with `medium: Memory` on the disk."""

    def in_memory(self, volume: VolumeSpec) -> bool:
        return volume.from_api and super().in_memory(volume)


class IgnoresSizeLimit(Backing):
    """Mounts an emptyDir's tmpfs without its size."""

    def size(self, volume: VolumeSpec) -> int | None:
        return None


class KeepsEmptyDirForRoot(Backing):
    """Leaves an emptyDir at mode 0755 (kata-containers/agent#636)."""

    def access(self, volume: VolumeSpec, fs_group: int | None) -> tuple[int, int]:
        mode, group = super().access(volume, fs_group)
        return mode if volume.from_api else mode & ~0o022, group


class SkipsFsGroupForEmptyDir(Backing):
    """Applies fsGroup only to the volumes that it fills (kata-containers#1580)."""

    def access(self, volume: VolumeSpec, fs_group: int | None) -> tuple[int, int]:
        return super().access(volume, fs_group if volume.from_api else None)


class SetsModeAfterCreating(Backing):
    """Makes a directory in place, and never sets its mode if it is killed before that."""

    def make_directory(self, volume: NodeVolume, mode: int, group: int) -> None:
        volume.directory.mkdir(parents=True)
        os.chown(volume.directory, -1, group)
        volume.directory.chmod(mode)


class BacksHostPathItself(Backing):
    """Mounts a tmpfs over a hostPath, as it does for its own volumes."""

    def back(self, volume: NodeVolume, fs_group: int | None) -> None:
        if volume.spec.host_path and not os.path.ismount(volume.directory):
            mounts.tmpfs(volume.directory)
        super().back(volume, fs_group)


class AppliesFsGroupToHostPath(Backing):
    """Changes the group of a hostPath directory to the pod's fsGroup."""

    def back(self, volume: NodeVolume, fs_group: int | None) -> None:
        super().back(volume, fs_group)
        if volume.spec.host_path and fs_group is not None:
            os.chown(volume.directory, -1, fs_group)


class CreatesOnlyDirectories(Backing):
    """Makes a directory of any hostPath that is missing, whatever its type (talos#12283)."""

    def create_host_path(self, path: Path, kind: str) -> None:
        super().create_host_path(path, "")

    def check_host_path(self, path: Path, kind: str) -> None:
        pass


class CreatesNoHostPath(Backing):
    """Creates nothing for a hostPath of type DirectoryOrCreate or FileOrCreate."""

    def create_host_path(self, path: Path, kind: str) -> None:
        pass


class TruncatesHostFile(Backing):
    """Opens a FileOrCreate with O_TRUNC."""

    def create_host_path(self, path: Path, kind: str) -> None:
        if kind == "FileOrCreate":
            path.write_bytes(b"")
        super().create_host_path(path, kind)


class KnowsOnlyFilesAndDirectories(Backing):
    """Refuses a hostPath of type Socket, CharDevice or BlockDevice, as it is no regular file."""

    def check_host_path(self, path: Path, kind: str) -> None:
        super().check_host_path(path, kind if kind.startswith("Directory") else "File")
