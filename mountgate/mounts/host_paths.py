"""Plant the node's own files for hostPath volumes. This runs inside the node."""

import os
import stat

from mountgate.mounts.specification import host
from mountgate.node.kernel import mounts, syscalls
from mountgate.node.planting.faults import write_files
from mountgate.pods import disks

_INERT = syscalls.MS_NOSUID | syscalls.MS_NODEV | syscalls.MS_NOEXEC


def plant(top: str) -> None:
    """Plant what `specification.host` describes, under a directory."""
    disks.mount(top + host.DIRECTORY, _INERT)
    disks.mount(f"{top}{host.DIRECTORY}/{host.SUBMOUNT}")
    mounts.make_mount_point(f"{top}{host.DIRECTORY}/{host.LATE_MOUNT}", directory=True)
    write_files({top + host.FILE: disks.DATA})
    os.mknod(top + host.SOCKET, stat.S_IFSOCK | 0o666)
