"""Take mounts away unannounced, as a reboot does. This runs inside the node."""

from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import is_beneath, is_within
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply


def unmount_all(directory: str, *, itself: bool = True) -> None:
    """Unmount a directory and all beneath it."""
    selects = is_within if itself else is_beneath
    while left := [mount.path for mount in mountinfo.read() if selects(mount.path, directory)]:
        apply(op.Unmount(min(left, key=len), lazy=True))
