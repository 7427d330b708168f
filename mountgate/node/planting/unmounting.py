"""Take mounts away behind the subject's back, as a reboot does. This runs inside the node."""

from mountgate.node.kernel import mountinfo, syscalls
from mountgate.node.kernel.mountinfo import is_beneath, is_within


def unmount_all(directory: str, *, itself: bool = True) -> None:
    """Unmount a directory and all beneath it."""
    selects = is_within if itself else is_beneath
    while left := [mount.path for mount in mountinfo.read() if selects(mount.path, directory)]:
        syscalls.umount(min(left, key=len), syscalls.MNT_DETACH)
