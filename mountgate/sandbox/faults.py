"""Plant files and faults in a node, with real system calls. This runs inside it."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from mountgate.kernel import mountinfo, mounts, syscalls
from mountgate.sandbox.layout import PRIVATE


def write_files(files: Mapping[str, bytes]) -> None:
    for path, data in files.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).write_bytes(data)


def plant_database(directory: str) -> list[str]:
    """Every kind of entry that an application cannot do without. Returns their paths."""
    names = ("rows.db", ".journal", "archive/2018.db")
    planted = {f"{directory}/{name}": f"{name}, the only copy\n".encode() for name in names}
    write_files(planted)
    os.chmod(f"{directory}/rows.db", 0o600)
    os.symlink("rows.db", link := f"{directory}/current")
    os.mkdir(empty := f"{directory}/snapshots", 0o700)
    return [*planted, link, empty]


def make_socket(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.mknod(path, stat.S_IFSOCK | 0o600)


def mount_tmpfs_with(directories: list[str], name: str, data: bytes) -> None:
    for directory in directories:
        mounts.tmpfs(directory)
        Path(directory, name).write_bytes(data)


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


def hold(path: str) -> None:
    """Keep a mount busy, with `path` open or as the working directory, until input arrives."""
    if os.path.isdir(path):
        os.chdir(path)
    else:
        os.open(path, os.O_RDONLY)
    os.read(0, 1)
    os.write(1, b"holding\n")
    os.read(0, 1)
