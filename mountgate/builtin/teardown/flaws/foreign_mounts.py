"""Teardowns that unmount what is not beneath the kubelet root."""

import contextlib
from pathlib import Path

from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel import syscalls
from mountgate.node.kernel.mountinfo import Mount, is_beneath, is_within


class MatchesAnywhere(Cleaner):
    """Unmounts every mount whose path contains the kubelet root's, the root too (kubeadm#1294)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return str(root) in mount.path


class MatchesWithoutSlash(Cleaner):
    """Unmounts every path that starts with the kubelet root's, the root too (kubeadm#2247)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.startswith(str(root))


class UnmountsSiblingsOfRoot(Cleaner):
    """Unmounts /var/lib/kubelet-data, as if it were beneath /var/lib/kubelet."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.startswith(str(root)) and mount.path != str(root)


class MatchesSourcesToo(Cleaner):
    """Also unmounts a mount elsewhere whose source is a path under the kubelet root."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_beneath(mount.source, str(root)) or super().selects(mount, root)


class MatchesAnyWord(Cleaner):
    """Unmounts a path elsewhere in which a space is followed by the kubelet root's path."""

    def selects(self, mount: Mount, root: Path) -> bool:
        is_word = any(is_beneath(word, str(root)) for word in mount.path.split(" "))
        return is_word or super().selects(mount, root)


class UnmountsTmpfsRoot(Cleaner):
    """Unmounts the kubelet root itself if that is a tmpfs, as if it were a secret volume."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return (mount.path, mount.fstype) == (str(root), "tmpfs") or super().selects(mount, root)


class UnmountsHoldingFilesystem(Cleaner):
    """Also unmounts the filesystem that the kubelet root lies on, once it has emptied the root."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        self.unmount(self.table().holding(root).path)


class UnmountsDiskOfBoundRoot(Cleaner):
    """If the kubelet root is a bind mount, also unmounts the disk that it was bound from."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        for own in self.table().stack(root):
            for mount in self.table():
                is_peer = mount.propagation == own.propagation and mount.device == own.device
                if is_peer and not is_within(own.path, mount.path):
                    self.unmount(mount.path)


class UnmountsByDevice(Cleaner):
    """Unmounts a persistent volume's disk everywhere, not only under the kubelet root."""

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
    """Unmounts inside a shared bind mount, which also unmounts the original outside the root."""

    def spare_originals(self, root: Path) -> None:
        pass


class ForcesUnmounts(Cleaner):
    """Unmounts with -f, which aborts a FUSE filesystem wherever else it is mounted."""

    def unmount(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            syscalls.umount(path, syscalls.MNT_FORCE)
            return True
        return False
