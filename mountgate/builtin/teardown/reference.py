"""Empty a directory that has mounts beneath it, without deleting through any of them."""

import contextlib
import errno
import os
from pathlib import Path

from mountgate.builtin.paths import remove
from mountgate.builtin.payload import OperationError
from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.kernel.mountinfo import Mount, MountTable


class Cleaner:
    _root = "/"

    def run(self, root: Path) -> None:
        """Raises Refusal or OSError if the root is not clean afterwards."""
        root = self.resolve(root)
        if root.exists():
            self.spare_originals(root)
            self.unmount_all(root)
            self.confirm_unmounted(root)
            self.empty(root)

    def resolve(self, root: Path) -> Path:
        """The mount table holds real paths only."""
        return root.resolve()

    def table(self) -> MountTable:
        return mountinfo.read()

    def selects(self, mount: Mount, root: Path) -> bool:
        return mountinfo.is_beneath(mount.path, str(root))

    def selection(self, root: Path) -> list[str]:
        return [mount.path for mount in self.table() if self.selects(mount, root)]

    def spare_originals(self, root: Path) -> None:
        """Cut each shared bind off from its original, if it has brought that one's submounts.

        Otherwise unmounting the copy unmounts the original too. Other binds stay shared, since
        that is what removes the copies of their own submounts.
        """
        table = self.table()
        position = {mount.id: number for number, mount in enumerate(table)}
        first_seen: dict[tuple[str, ...], int] = {}
        for mount in (mount for mount in table if mount.parent in position):
            parent = table[position[mount.parent]]
            twins = (mount.device, mount.root, *parent.propagation[:1])
            is_copy = first_seen.setdefault(twins, position[mount.id]) < position[parent.id]
            if is_copy and parent.propagation and mountinfo.is_beneath(parent.path, str(root)):
                with contextlib.suppress(OSError):  # A copy under a bound root has no path.
                    mounts.set_propagation(parent.path, syscalls.MS_PRIVATE)

    def unmount_all(self, root: Path) -> None:
        """Newest first frees children before parents. More passes reach what was covered."""
        self._root = str(root)
        while sum(self.unmount(path) for path in reversed(self.selection(root))):
            pass

    def unmount(self, path: str) -> bool:
        """A failure proves nothing: one unmount can take its propagated copies with it."""
        try:
            syscalls.umount(path, syscalls.UMOUNT_NOFOLLOW)
        except OSError as error:
            os.write(2, os.fsencode(f"umount {path}: {error.strerror}\n"))
            return error.errno == errno.ESTALE and self.detach_stale_parent(path)
        return True

    def detach_stale_parent(self, path: str) -> bool:
        """No path leads to a mount inside a stale NFS mount, so both have to go at once."""
        parent = (table := self.table()).holding(os.path.dirname(path))
        outside = (mount for mount in table if not mountinfo.is_beneath(mount.path, self._root))
        if not mountinfo.is_beneath(parent.path, self._root):
            return False
        try:
            if any(mount.device == parent.device for mount in outside):  # It has an original.
                mounts.set_propagation(parent.path, syscalls.MS_PRIVATE, recursive=True)
            syscalls.umount(parent.path, syscalls.UMOUNT_NOFOLLOW | syscalls.MNT_DETACH)
        except OSError:
            return False
        return True

    def confirm_unmounted(self, root: Path) -> None:
        if left := self.selection(root):
            raise OperationError(f"{left[0]} is still mounted, so nothing was deleted")

    def empty(self, root: Path) -> None:
        for child in root.iterdir():
            self.delete(child)

    def delete(self, path: Path) -> None:
        remove(path)
