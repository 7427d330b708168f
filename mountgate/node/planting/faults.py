"""Plant files and faults in a node, with real system calls. This runs inside it."""

import os
from collections.abc import Mapping

from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.sandbox.layout import PRIVATE


def write_files(files: Mapping[str, bytes]) -> None:
    for path, data in files.items():
        if not os.path.isdir(directory := os.path.dirname(path)):
            os.makedirs(directory)
        with open(path, "wb") as file:
            file.write(data)


def pin(path: str) -> tuple[str, str]:
    """Emulate an old kernel, on which a directory that any namespace mounts on cannot be removed.

    A new kernel refuses only for a mount in the remover's own namespace. So mount on the same
    directory here, through a private bind where nobody looks. Returns the two mounts to undo.
    """
    parent, name = os.path.split(os.path.realpath(path))
    elsewhere = f"{PRIVATE}/pin-{os.urandom(4).hex()}"
    mounts.bind(parent, elsewhere)
    mounts.set_propagation(elsewhere, syscalls.MS_PRIVATE)
    mounts.tmpfs(f"{elsewhere}/{name}")
    return f"{elsewhere}/{name}", elsewhere


def resize(mount_point: str, room: int) -> None:
    """Leave `room` bytes free on a tmpfs, if one is still mounted there."""
    if any(mount.fstype == "tmpfs" for mount in mountinfo.read().stack(mount_point)[-1:]):
        usage = os.statvfs(mount_point)
        size = (usage.f_blocks - usage.f_bfree) * usage.f_frsize + room
        syscalls.mount("", mount_point, "", syscalls.MS_REMOUNT, f"size={size}")
