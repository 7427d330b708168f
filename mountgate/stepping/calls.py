"""The system calls that change a file or a mount, and what one of them is about to change."""

import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

from mountgate.kernel import syscalls

CHANGING_OPEN = os.O_CREAT | os.O_TRUNC | (syscalls.O_TMPFILE & ~os.O_DIRECTORY)

_AT_FDCWD = -100
_AT_REMOVEDIR = 0x200
_LONGEST_PATH = 4096


class Place(NamedTuple):
    """The arguments that name a file, by position."""

    descriptor: int | None
    path: int | None


def _path(position: int) -> Place:
    return Place(None, position)


def _fd(position: int) -> Place:
    return Place(position, None)


_at = Place


class Call(NamedTuple):
    name: str
    x86_64: int
    aarch64: int | None
    verb: str
    """How a report names it."""
    places: Sequence[Place]
    open_flags: int | None = None
    """The position of the flags of an open, which counts only if it creates or truncates."""


CALLS = [
    Call("open", 2, None, "create", [_path(0)], open_flags=1),
    Call("creat", 85, None, "create", [_path(0)]),
    Call("openat", 257, 56, "create", [_at(0, 1)], open_flags=2),
    Call("openat2", 437, 437, "create", [_at(0, 1)]),
    Call("mknod", 133, None, "create", [_path(0)]),
    Call("mknodat", 259, 33, "create", [_at(0, 1)]),
    Call("write", 1, 64, "write", [_fd(0)]),
    Call("writev", 20, 66, "write", [_fd(0)]),
    Call("pwrite64", 18, 68, "write", [_fd(0)]),
    Call("pwritev", 296, 70, "write", [_fd(0)]),
    Call("pwritev2", 328, 287, "write", [_fd(0)]),
    Call("sendfile", 40, 71, "write", [_fd(0)]),
    Call("splice", 275, 76, "write", [_fd(2)]),
    Call("copy_file_range", 326, 285, "write", [_fd(2)]),
    Call("fallocate", 285, 47, "fallocate", [_fd(0)]),
    Call("truncate", 76, 45, "truncate", [_path(0)]),
    Call("ftruncate", 77, 46, "truncate", [_fd(0)]),
    Call("fsync", 74, 82, "fsync", [_fd(0)]),
    Call("fdatasync", 75, 83, "fsync", [_fd(0)]),
    Call("mkdir", 83, None, "mkdir", [_path(0)]),
    Call("mkdirat", 258, 34, "mkdir", [_at(0, 1)]),
    Call("rmdir", 84, None, "rmdir", [_path(0)]),
    Call("unlink", 87, None, "unlink", [_path(0)]),
    Call("unlinkat", 263, 35, "unlink", [_at(0, 1)]),
    Call("rename", 82, None, "rename", [_path(0), _path(1)]),
    Call("renameat", 264, 38, "rename", [_at(0, 1), _at(2, 3)]),
    Call("renameat2", 316, 276, "rename", [_at(0, 1), _at(2, 3)]),
    Call("link", 86, None, "link", [_path(0), _path(1)]),
    Call("linkat", 265, 37, "link", [_at(0, 1), _at(2, 3)]),
    Call("symlink", 88, None, "symlink", [_path(1)]),
    Call("symlinkat", 266, 36, "symlink", [_at(1, 2)]),
    Call("chmod", 90, None, "chmod", [_path(0)]),
    Call("fchmod", 91, 52, "chmod", [_fd(0)]),
    Call("fchmodat", 268, 53, "chmod", [_at(0, 1)]),
    Call("fchmodat2", 452, 452, "chmod", [_at(0, 1)]),
    Call("chown", 92, None, "chown", [_path(0)]),
    Call("lchown", 94, None, "chown", [_path(0)]),
    Call("fchown", 93, 55, "chown", [_fd(0)]),
    Call("fchownat", 260, 54, "chown", [_at(0, 1)]),
    Call("utime", 132, None, "touch", [_path(0)]),
    Call("utimes", 235, None, "touch", [_path(0)]),
    Call("futimesat", 261, None, "touch", [_at(0, 1)]),
    Call("utimensat", 280, 88, "touch", [_at(0, 1)]),
    Call("setxattr", 188, 5, "setxattr", [_path(0)]),
    Call("lsetxattr", 189, 6, "setxattr", [_path(0)]),
    Call("fsetxattr", 190, 7, "setxattr", [_fd(0)]),
    Call("setxattrat", 463, 463, "setxattr", [_at(0, 1)]),
    Call("removexattr", 197, 14, "removexattr", [_path(0)]),
    Call("lremovexattr", 198, 15, "removexattr", [_path(0)]),
    Call("fremovexattr", 199, 16, "removexattr", [_fd(0)]),
    Call("removexattrat", 466, 466, "removexattr", [_at(0, 1)]),
    Call("mount", 165, 40, "mount", [_path(1)]),
    Call("umount2", 166, 39, "umount", [_path(0)]),
    Call("move_mount", 429, 429, "mount", [_at(0, 1), _at(2, 3)]),
    Call("mount_setattr", 442, 442, "remount", [_at(0, 1)]),
]


class Change(NamedTuple):
    verb: str
    paths: list[str]
    """Absolute, and without links but for the last component."""


def by_number(machine: str) -> dict[int, Call]:
    return {number: call for call in CALLS if (number := getattr(call, machine)) is not None}


def change_of(call: Call, thread: int, arguments: Sequence[int]) -> Change | None:
    """Return what a held call will change. Raises OSError if its arguments lead nowhere."""
    if call.name == "openat2":  # A filter cannot follow the pointer to its flags.
        (flags,) = struct.unpack("Q", _memory(thread, arguments[2], 8))
        if not flags & CHANGING_OPEN:
            return None
    is_rmdir = call.name == "unlinkat" and arguments[2] & _AT_REMOVEDIR
    paths = [_resolved(place, thread, arguments) for place in call.places]
    return Change("rmdir" if is_rmdir else call.verb, paths)


def _memory(thread: int, address: int, size: int) -> bytes:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address)
    finally:
        os.close(memory)


def _resolved(place: Place, thread: int, arguments: Sequence[int]) -> str:
    descriptor, path = _AT_FDCWD, ""
    if place.descriptor is not None:
        (descriptor,) = struct.unpack("i", struct.pack("I", arguments[place.descriptor] % 2**32))
    if place.path is not None and (address := arguments[place.path]):
        path = os.fsdecode(_memory(thread, address, _LONGEST_PATH).partition(b"\0")[0])
    if path.startswith(("/proc/self/", "/proc/thread-self/")):
        return os.path.realpath(f"/proc/{thread}/{path.split('/', 3)[3]}")
    start = f"/proc/{thread}/{'cwd' if descriptor == _AT_FDCWD else f'fd/{descriptor}'}"
    if not path:
        return os.readlink(start)
    start = f"/proc/{thread}/root" if path.startswith("/") else start  # It may have its own mounts.
    parent, name = os.path.split(f"{start}/{path.strip('/')}")
    directory = os.open(parent, syscalls.O_PATH)
    try:
        return os.path.normpath(os.path.join(os.readlink(f"/proc/self/fd/{directory}"), name))
    finally:
        os.close(directory)
