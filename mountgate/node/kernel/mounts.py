"""Everyday mount operations, from calls that Linux 3.10 has."""

import os

from mountgate.node.kernel import syscalls
from mountgate.node.kernel.syscalls import (
    MNT_DETACH,
    MS_BIND,
    MS_NODEV,
    MS_NOEXEC,
    MS_NOSUID,
    MS_RDONLY,
    MS_REC,
    MS_REMOUNT,
    StrPath,
)

_ST_RELATIME = 1 << 12


def tmpfs(target: StrPath, options: str = "", source: str = "tmpfs") -> None:
    os.makedirs(target, exist_ok=True)
    syscalls.mount(source, target, "tmpfs", options=options)


def disk(target: StrPath, source: str = "disk") -> None:
    """Mount a filesystem that stands for a disk: it is not tmpfs, and needs no block device."""
    os.makedirs(target, exist_ok=True)
    syscalls.mount(source, target, "ramfs", options="mode=755")


def make_mount_point(target: StrPath, *, directory: bool) -> None:
    """Create what is missing. What exists is left alone, even if it is of the wrong type."""
    if os.path.lexists(target):
        return
    os.makedirs(target if directory else os.path.dirname(target), exist_ok=True)
    if not directory:
        os.close(os.open(target, os.O_CREAT | os.O_WRONLY, 0o644))


def bind(source: StrPath, target: StrPath, *, recursive: bool = False) -> None:
    make_mount_point(target, directory=os.path.isdir(source))
    syscalls.mount(source, target, "", MS_BIND | (MS_REC if recursive else 0))


def make_read_only(target: StrPath) -> None:
    """Change this one mount, not its filesystem. A bind ignores MS_RDONLY when it is made."""
    # A user namespace may not clear these flags, and statvfs numbers them as mount does.
    locked = os.statvfs(target).f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC)
    syscalls.mount("", target, "", MS_REMOUNT | MS_BIND | MS_RDONLY | locked)


def atime_flags(path: StrPath) -> int:
    """Return a mount's flags for access times. A user namespace's new /proc must repeat them."""
    shown = os.statvfs(path).f_flag
    strict = 0 if shown & (syscalls.MS_NOATIME | _ST_RELATIME) else syscalls.MS_STRICTATIME
    return shown & (syscalls.MS_NOATIME | syscalls.MS_NODIRATIME) | strict


def set_propagation(target: StrPath, kind: int, *, recursive: bool = False) -> None:
    syscalls.mount("", target, "", kind | (MS_REC if recursive else 0))


def switch_root(new_root: StrPath) -> None:
    """Make a mount the root of this namespace, and let go of every mount outside it."""
    old_root = os.open("/", os.O_RDONLY)
    os.chdir(new_root)
    syscalls.pivot_root(".", ".")
    os.fchdir(old_root)
    os.close(old_root)
    # Otherwise, whatever is still shared would be unmounted in the namespace that it came from.
    set_propagation(".", syscalls.MS_PRIVATE, recursive=True)
    syscalls.umount(".", MNT_DETACH)
    os.chdir("/")
