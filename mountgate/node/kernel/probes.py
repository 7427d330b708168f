"""Find out by trying what this kernel does: distributions backport, so `uname` does not tell."""

import errno
import os
import signal
from pathlib import Path

from mountgate.node.kernel import forks, mounts, syscalls

GUEST_VARIABLE = "MOUNTGATE_GUEST"

_HIGHEST_ID = 2000
_EVERY_ID = range(2**32 - 1)


def is_in_guest() -> bool:
    """Whether this is a virtual machine of `matrix`, where nothing that is left behind matters."""
    return GUEST_VARIABLE in os.environ


def removes_foreign_mount_points(scratch: str) -> bool:
    """Whether rmdir succeeds on a directory that is a mount point in another namespace.

    It does from Linux 3.18, and on RHEL 7.4 or later with fs.may_detach_mounts=1.
    `scratch` is a path that does not exist yet.
    """

    def mount_elsewhere() -> None:
        syscalls.unshare(syscalls.CLONE_NEWNS)
        mounts.set_propagation("/", syscalls.MS_PRIVATE, recursive=True)
        mounts.tmpfs(scratch)

    holder, _ = forks.resident(mount_elsewhere, stay=signal.pause)
    try:
        os.rmdir(scratch)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    finally:
        os.kill(holder, signal.SIGKILL)
        forks.reap(holder)
    return True


def mounts_beneath() -> bool:
    """Whether move_mount knows MOVE_MOUNT_BENEATH. It checks its flags before its paths."""
    try:
        syscalls.move_mount_beneath(-1, "/")
    except OSError as error:
        return error.errno == errno.EBADF
    return True


def has_filesystem(name: str) -> bool:
    """Whether the kernel knows a type that needs a device. It says so even without root."""
    try:
        syscalls.mount("", "/", name)
    except OSError as error:
        return error.errno != errno.ENODEV
    return True


def can_mount_fuse(device: str) -> bool:
    return has_filesystem("fuse") and os.access(device, os.R_OK | os.W_OK)


def user_namespace_changes_host() -> bool:
    """On RHEL 7, a mount namespace in a user namespace sets this sysctl for good."""
    sysctl = Path("/proc/sys/fs/may_detach_mounts")
    return sysctl.exists() and sysctl.read_text().strip() == "0"


def _mapped(table: str) -> list[range]:
    try:
        rows = [
            [*map(int, row.split())] for row in Path("/proc/self", table).read_text().splitlines()
        ]
    except FileNotFoundError:  # The kernel has no user namespaces.
        return [_EVERY_ID]
    return [range(first, first + count) for first, _, count in rows]


def has_every_id() -> bool:
    return _mapped("uid_map") == _mapped("gid_map") == [_EVERY_ID]


def has_other_ids(group: int = _HIGHEST_ID) -> bool:
    """Whether this user namespace has a group, and the users that containers are given with it."""
    wanted = {"uid_map": min(group, _HIGHEST_ID), "gid_map": group}
    return all(any(id in ids for ids in _mapped(table)) for table, id in wanted.items())
