"""Teardowns that unmount what is not beneath the kubelet root."""

import contextlib
from pathlib import Path

from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel import syscalls
from mountgate.node.kernel.mountinfo import Mount, is_beneath, is_within


class MatchesAnywhere(Cleaner):
    """Unmounts whatever has the root's path in its own, the root included (kubeadm#1294)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return str(root) in mount.path


class MatchesWithoutSlash(Cleaner):
    """Unmounts whatever starts with the root's path, the root included (kubeadm#2247)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.startswith(str(root))


class UnmountsSiblingsOfRoot(Cleaner):
    """Spares the root itself, but takes /var/lib/kubelet-data for a mount beneath it."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.startswith(str(root)) and mount.path != str(root)


class MatchesSourcesToo(Cleaner):
    """Looks for the root's path in a whole row, and so finds it in the source too."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_beneath(mount.source, str(root)) or super().selects(mount, root)


class MatchesAnyWord(Cleaner):
    """Decodes a row, and takes it for its own if any word of it is beneath the root."""

    def selects(self, mount: Mount, root: Path) -> bool:
        is_word = any(is_beneath(word, str(root)) for word in mount.path.split(" "))
        return is_word or super().selects(mount, root)


class UnmountsTmpfsRoot(Cleaner):
    """Takes a tmpfs on the root itself for one more secret volume."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return (mount.path, mount.fstype) == (str(root), "tmpfs") or super().selects(mount, root)


class UnmountsHoldingFilesystem(Cleaner):
    """Also unmounts the filesystem that the root lies on, once it has emptied the root."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        self.unmount(self.table().holding(root).path)


class UnmountsDiskOfBoundRoot(Cleaner):
    """Follows a bound root to the disk that it shares its mounts with, and unmounts that too."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        for own in self.table().stack(root):
            for mount in self.table():
                is_peer = mount.propagation == own.propagation and mount.device == own.device
                if is_peer and not is_within(own.path, mount.path):
                    self.unmount(mount.path)


class UnmountsByDevice(Cleaner):
    """Unmounts a persistent volume's disk everywhere, not only under the root."""

    def selection(self, root: Path) -> list[str]:
        table = self.table()
        devices = {mount.device for mount in table.beneath(root)} - {table.holding(root).device}
        return [m.path for m in table if m.device in devices or self.selects(m, root)]


class UnmountsEveryTmpfs(Cleaner):
    """Starts with `umount -a -t tmpfs`, to be rid of the secret volumes."""

    def spare_originals(self, root: Path) -> None:
        for mount in reversed(self.table()):
            if mount.fstype == "tmpfs" and mount.path != "/":
                self.unmount(mount.path)


class UnmountsThroughSharedBinds(Cleaner):
    """Unmounts the copy of a submount while it is still shared, and the original with it."""

    def spare_originals(self, root: Path) -> None:
        pass


class ForcesUnmounts(Cleaner):
    """Unmounts with -f, which aborts a FUSE filesystem wherever else it is mounted."""

    def unmount(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            syscalls.umount(path, syscalls.MNT_FORCE)
            return True
        return False
