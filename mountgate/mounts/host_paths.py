"""Plant the node's own files for hostPath volumes. This runs inside the node."""

import os
import stat

from mountgate.mounts.specification import host
from mountgate.node.kernel import mounts, syscalls
from mountgate.node.planting.faults import write_files

_INERT = syscalls.MS_NOSUID | syscalls.MS_NODEV | syscalls.MS_NOEXEC


def disk(path: str, flags: int = 0) -> None:
    """Mount a filesystem that holds one file of the node's."""
    os.makedirs(path, exist_ok=True)
    syscalls.mount("disk", path, "ramfs", flags, "mode=755")
    write_files({f"{path}/{host.NAME}": host.DATA})


def plant(top: str) -> None:
    """Plant what `spec.host` describes, under a directory."""
    disk(top + host.DIRECTORY, _INERT)
    disk(f"{top}{host.DIRECTORY}/{host.SUBMOUNT}")
    mounts.make_mount_point(f"{top}{host.DIRECTORY}/{host.LATE_MOUNT}", directory=True)
    write_files({top + host.FILE: host.DATA})
    os.mknod(top + host.SOCKET, stat.S_IFSOCK | 0o666)
