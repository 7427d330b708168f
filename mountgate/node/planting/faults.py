"""Plant files and faults in a live node. This runs inside it."""

import os
from collections.abc import Mapping

from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import is_beneath, is_within
from mountgate.node.kernel.syscalls import MS_REMOUNT
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.sandbox.layout import PRIVATE


def write_files(files: Mapping[str, bytes]) -> None:
    apply(*(op.WriteFile(path, data) for path, data in files.items()))


def pin(path: str) -> tuple[str, str]:
    """Emulate an old kernel, on which a directory that any namespace mounts on cannot be removed.

    A new kernel refuses only for a mount in the remover's own namespace. So mount on the same
    directory here, through a private bind where nobody looks. Returns the two mounts to undo.
    """
    parent, name = os.path.split(os.path.realpath(path))
    elsewhere = f"{PRIVATE}/pin-{os.urandom(4).hex()}"
    apply(op.BindMount(parent, elsewhere), op.SetPropagation(elsewhere, "private"))
    apply(op.tmpfs(f"{elsewhere}/{name}"))
    return f"{elsewhere}/{name}", elsewhere


def resize(mount_point: str, room: int) -> None:
    """Leave `room` bytes free on a tmpfs, if one is still mounted there."""
    if any(mount.fstype == "tmpfs" for mount in mountinfo.read().stack(mount_point)[-1:]):
        usage = os.statvfs(mount_point)
        size = (usage.f_blocks - usage.f_bfree) * usage.f_frsize + room
        apply(op.MountFilesystem(mount_point, "", "", f"size={size}", MS_REMOUNT))


def unmount_all(directory: str, *, itself: bool = True) -> None:
    """Unmount a directory and all beneath it, unannounced, as a reboot does."""
    selects = is_within if itself else is_beneath
    while left := [mount.path for mount in mountinfo.read() if selects(mount.path, directory)]:
        apply(op.Unmount(min(left, key=len), lazy=True))
