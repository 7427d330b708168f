"""Mistakes about the flags of a mount: read-only, recursive and propagated."""

from pathlib import Path

from mountgate.builtin.mounts.mounter import Attachment, Mounter
from mountgate.kube.manifest.objects import MountSpec
from mountgate.node.kernel import mountinfo, mounts, syscalls


class MountsReadWrite(Mounter):
    """Mounts secrets and configMaps read-write unless `readOnly` is set (kubernetes#58719)."""

    def is_read_only(self, attachment: Attachment) -> bool:
        return bool(attachment.mount.read_only)


class ForgetsToRemount(Mounter):
    """Passes MS_RDONLY with MS_BIND, where the kernel ignores it."""

    def protect(self, target: Path) -> None:
        flags = syscalls.MS_BIND | syscalls.MS_REC | syscalls.MS_RDONLY
        syscalls.mount(target, target, "", flags)


class LeavesSubpathWritable(Mounter):
    """Loses the read-only flag on the way through a subPath (kubernetes#62099)."""

    def is_read_only(self, attachment: Attachment) -> bool:
        return attachment.is_whole and super().is_read_only(attachment)


class ProtectsRecursively(Mounter):
    """Makes the mounts inside a read-only mount read-only too (youki#3320)."""

    def protect(self, target: Path) -> None:
        for path in (target, *(Path(inner.path) for inner in mountinfo.read().beneath(target))):
            super().protect(path)


class RemountDropsFlags(Mounter):
    """Remounts read-only without nosuid, nodev and noexec, which clears them (runc#1247)."""

    def protect(self, target: Path) -> None:
        flags = syscalls.MS_REMOUNT | syscalls.MS_BIND | syscalls.MS_RDONLY
        syscalls.mount("", target, "", flags)


class LeavesOutSubmounts(Mounter):
    """Binds a volume without the mounts beneath it."""

    def bind(self, source: Path, target: Path) -> None:
        mounts.bind(source, target)


class IgnoresRecursiveReadOnly(Mounter):
    """Leaves submounts writable under `recursiveReadOnly: Enabled`."""

    def is_wholly_read_only(self, mount: MountSpec) -> bool:
        return False


class IgnoresPropagation(Mounter):
    """Makes every mount private, whatever mountPropagation says."""

    def propagation(self, mount: MountSpec) -> int:
        return syscalls.MS_PRIVATE


class SharesEveryMount(Mounter):
    """Lets mounts pass both ways, whatever mountPropagation says."""

    def propagation(self, mount: MountSpec) -> int:
        return syscalls.MS_SHARED
