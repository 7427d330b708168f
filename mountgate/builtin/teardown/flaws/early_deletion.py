"""Teardowns that delete or change files in a volume that is still mounted."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from mountgate.builtin.teardown.flaws.survey import outer_type
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel.mountinfo import Mount, MountTable


def _wipe(mounts: Iterator[Mount]) -> None:
    for mount in mounts:
        shutil.rmtree(mount.path, ignore_errors=True)


def _on_disks(table: MountTable, root: Path) -> Iterator[Mount]:
    """Yield the local persistent volumes that can be walked."""
    local = (mount for mount in table.beneath(root) if mount.fstype in ("ramfs", "ext4"))
    return (mount for mount in local if os.path.isdir(mount.path))


class DeletesBeforeUnmounting(Cleaner):
    """Deletes first, through every mount, and unmounts afterwards."""

    def unmount_all(self, root: Path) -> None:
        for child in root.iterdir():
            shutil.rmtree(child, ignore_errors=True)
        super().unmount_all(root)


class PrunesEmptyDirectoriesFirst(Cleaner):
    """Starts with `find -empty -delete` on directories, which walks into every mount."""

    def unmount_all(self, root: Path) -> None:
        for directory, _, _ in os.walk(root, topdown=False):
            with contextlib.suppress(OSError):
                if directory != str(root):
                    os.rmdir(directory)
        super().unmount_all(root)


class OpensPermissionsFirst(Cleaner):
    """Starts with `chmod -R 777`, so that nothing resists deletion, and walks into every mount."""

    def unmount_all(self, root: Path) -> None:
        for path in root.rglob("*"):
            if not path.is_symlink():
                path.chmod(0o777)
        super().unmount_all(root)


class DeletesEachAfterUnmounting(Cleaner):
    """Deletes a mount point after one unmount, although another mount may lie beneath."""

    def unmount(self, path: str) -> bool:
        if done := super().unmount(path):
            shutil.rmtree(path, ignore_errors=True)
        return done


class DeletesAfterTmpfs(Cleaner):
    """Deletes the mount point of a tmpfs after one unmount, although a volume may lie beneath."""

    def unmount(self, path: str) -> bool:
        is_tmpfs = any(mount.fstype == "tmpfs" for mount in self.table().stack(path)[-1:])
        if (done := super().unmount(path)) and is_tmpfs and not self.table().beneath(path):
            shutil.rmtree(path, ignore_errors=True)
        return done


class WipesLoneFilesystems(Cleaner):
    """Empties a disk that is mounted whole under the kubelet root, as if it were scratch space."""

    def unmount_all(self, root: Path) -> None:
        table = self.table()
        devices = [mount.device for mount in table if mount.root != "/"]
        whole = (mount for mount in _on_disks(table, root) if mount.device not in devices)
        _wipe(mount for mount in whole if not outer_type(table, mount, root))
        super().unmount_all(root)


class WipesEveryTmpfs(Cleaner):
    """Empties every tmpfs under the kubelet root before unmounting it, as if it held a secret."""

    def unmount_all(self, root: Path) -> None:
        tops = {mount.path: mount for mount in self.table().beneath(root)}.values()
        bare = (mount for mount in tops if not self.table().beneath(mount.path))
        _wipe(mount for mount in bare if mount.fstype == "tmpfs")
        super().unmount_all(root)


class ShredsRawVolumes(Cleaner):
    """Overwrites the files in the CSI plugins' volumeDevices/, of which some are bound disks."""

    def unmount_all(self, root: Path) -> None:
        for path in (root / "plugins/kubernetes.io/csi/volumeDevices").rglob("*"):
            if not path.is_dir():
                path.write_bytes(bytes(512))
        super().unmount_all(root)


class WipesSecretsInUse(Cleaner):
    """Empties a secret volume that it could not unmount, under the process that reads it."""

    def confirm_unmounted(self, root: Path) -> None:
        left = self.table().beneath(root)
        bare = (mount for mount in left if not left.beneath(mount.path))
        _wipe(mount for mount in bare if (mount.fstype, mount.root) == ("tmpfs", "/"))
        super().confirm_unmounted(root)


class TakesHiddenForEmpty(Cleaner):
    """Deletes a mounted volume's contents if `ls` shows nothing, although it has dotfiles."""

    def unmount_all(self, root: Path) -> None:
        volumes = _on_disks(self.table(), root)
        _wipe(m for m in volumes if all(name.startswith(".") for name in os.listdir(m.path)))
        super().unmount_all(root)


class TakesDirectoriesForEmpty(Cleaner):
    """Deletes a mounted volume's directories if `find -type f` shows no file in it."""

    def unmount_all(self, root: Path) -> None:
        volumes = _on_disks(self.table(), root)
        _wipe(m for m in volumes if not any(files for _, _, files in os.walk(m.path)))
        super().unmount_all(root)
