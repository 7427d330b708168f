"""The system calls that change a file, a mount or a process, and what one of them does."""

import contextlib
import os
import re
import socket
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from mountgate.node.kernel import mountinfo, syscalls
from mountgate.node.kernel.identity import resolve_in

CHANGING_OPEN = os.O_CREAT | os.O_TRUNC | (syscalls.O_TMPFILE & ~os.O_DIRECTORY)

_AT_FDCWD = -100
_AT_REMOVEDIR = 0x200
_LONGEST_PATH = 4096
_LONGEST_ADDRESS = 110
_OPEN_TREE_CLONE = 1
_FSCONFIG_CMD_RECONFIGURE = 7
_IOCTL_VERBS = {
    0x40049409: "write",  # FICLONE
    0x4020940D: "write",  # FICLONERANGE
    0x40086602: "chattr",  # FS_IOC_SETFLAGS
    0x401C5820: "chattr",  # FS_IOC_FSSETXATTR
    0x1277: "discard",  # BLKDISCARD
    0x127D: "discard",  # BLKSECDISCARD
    0x127F: "discard",  # BLKZEROOUT
}
NO_STEPS = ("discard", "signal")
"""Calls with these verbs are held only so that a culprit can be named."""
_MOST_WRITTEN = 1 << 18
_IOVEC = struct.Struct("QQ")
_IOCB = struct.Struct("16xH2xI")
"""The operation and the descriptor of one request in an io_submit."""
_IOCB_VERBS = {1: "write", 8: "write", 2: "fsync", 3: "fsync"}
_MOST_IOCBS = 1024


class PathArgument(NamedTuple):
    """The arguments that name a file, by position."""

    descriptor: int | None
    path: int | None = None


_at = _fd = PathArgument
_path = partial(PathArgument, None)


class When(NamedTuple):
    """A call is held only if this argument has any of the `bits`, or is one of the `values`."""

    position: int
    bits: int = 0
    values: Sequence[int] = ()


class Call(NamedTuple):
    name: str
    x86_64: int
    aarch64: int | None
    verb: str
    """How a report names it."""
    places: Sequence[PathArgument]
    when: When | None = None


CALLS = [
    Call("open", 2, None, "create", [_path(0)], When(1, CHANGING_OPEN)),
    Call("creat", 85, None, "create", [_path(0)]),
    Call("openat", 257, 56, "create", [_at(0, 1)], When(2, CHANGING_OPEN)),
    Call("openat2", 437, 437, "create", [_at(0, 1)]),
    Call("open_by_handle_at", 304, 265, "truncate", [_fd(0)], When(2, os.O_TRUNC)),
    Call("bind", 49, 200, "create", []),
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
    Call("io_submit", 209, 2, "write", []),
    Call("ioctl", 16, 29, "write", [_fd(0)], When(1, values=[*_IOCTL_VERBS])),
    Call("fallocate", 285, 47, "fallocate", [_fd(0)]),
    Call("truncate", 76, 45, "truncate", [_path(0)]),
    Call("ftruncate", 77, 46, "truncate", [_fd(0)]),
    Call("fsync", 74, 82, "fsync", [_fd(0)]),
    Call("fdatasync", 75, 83, "fsync", [_fd(0)]),
    Call("sync_file_range", 277, 84, "fsync", [_fd(0)]),
    Call("syncfs", 306, 267, "fsync", [_fd(0)]),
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
    Call("file_setattr", 469, 469, "chattr", [_at(0, 1)]),
    Call("mount", 165, 40, "mount", [_path(1)]),
    Call("umount2", 166, 39, "umount", [_path(0)]),
    Call("move_mount", 429, 429, "mount", [_at(0, 1), _at(2, 3)]),
    Call("mount_setattr", 442, 442, "remount", [_at(0, 1)]),
    Call("open_tree_attr", 467, 467, "remount", [_at(0, 1)]),
    Call("fspick", 433, 433, "remount", [_at(0, 1)]),
    Call("fsconfig", 431, 431, "remount", [], When(1, values=[_FSCONFIG_CMD_RECONFIGURE])),
    Call("pivot_root", 155, 41, "pivot_root", [_path(0), _path(1)]),
    Call("kill", 62, 129, "signal", []),
    Call("pidfd_send_signal", 424, 424, "signal", []),
    Call("execve", 59, 221, "start", [_path(0)]),
    Call("exit_group", 231, 94, "end", []),
]


class FileChange(NamedTuple):
    verb: str
    paths: list[str]
    """Absolute, and without links but for the last component."""


def by_number(machine: str) -> dict[int, Call]:
    return {number: call for call in CALLS if (number := getattr(call, machine)) is not None}


class Decoder:
    """Reads the arguments of held calls."""

    def __init__(self) -> None:
        self._picked: dict[str, list[str]] = {}
        """The mount that each process last gave to fspick. Its descriptor does not tell."""
        self.has_seen_fuse = False
        """The subject has mounted FUSE, whose daemon may be waiting for the stepper."""

    def notice_fuse(self, call: Call, thread: int, arguments: Sequence[int]) -> None:
        if call.name == "mount" and arguments[2] and not self.has_seen_fuse:
            with contextlib.suppress(OSError, OverflowError):
                self.has_seen_fuse = _memory(thread, arguments[2], 4) == b"fuse"
        elif call.name == "move_mount":  # mount(8) from util-linux 2.39. It names no type here.
            self.has_seen_fuse = self.has_seen_fuse or serves_fuse(thread)

    def change_of(self, call: Call, thread: int, arguments: Sequence[int]) -> FileChange | None:
        """Return what a call will change. Raises OSError if its arguments lead nowhere."""
        absolute = _outside_fuse if self.has_seen_fuse else _absolute
        paths = [absolute(thread, *_named(place, thread, arguments)) for place in call.places]
        if paths == ["/dev/fuse"]:  # A daemon's reply. If that failed, its mount would hang.
            return None
        match call.name:
            case "openat2":  # A filter cannot follow the pointer to its flags.
                (flags,) = struct.unpack("Q", _memory(thread, arguments[2], 8))
                if not flags & CHANGING_OPEN:
                    return None
            case "execve" if not os.path.exists(f"/proc/{thread}/root{paths[0]}"):
                return None  # Its caller is going through $PATH.
            case "exit_group":
                paths = [program_of(thread)]
            case "open_tree_attr" if arguments[2] & _OPEN_TREE_CLONE or not arguments[3]:
                return None
            case "unlinkat" if arguments[2] & _AT_REMOVEDIR:
                return FileChange("rmdir", paths)
            case "ioctl":
                return FileChange(_IOCTL_VERBS[arguments[1] % 2**32], paths)
            case "bind":
                paths = _socket_files(thread, arguments[1], arguments[2] % 2**32)
            case "io_submit":
                requests = dict(_submitted(thread, arguments[2], arguments[1]))
                verb = "write" if "write" in requests.values() else "fsync"
                return FileChange(verb, [*requests]) if requests else None
            case "fspick":
                self._picked[_process_of(thread)] = paths
                return None
            case "fsconfig":
                paths = self._picked.get(_process_of(thread), [])
        return FileChange(call.verb, paths) if paths else None


def path_as_given(call: Call, thread: int, arguments: Sequence[int]) -> str:
    return _named(call.places[0], thread, arguments)[1]


def mounted_device(thread: int, arguments: Sequence[int]) -> str:
    """Return the source of a mount(2), if that is in /dev."""
    source = _named(_path(0), thread, arguments)[1]
    return source if source.startswith("/dev/") else ""


def written_by(call: Call, thread: int, arguments: Sequence[int]) -> bytes:
    """Return the start of what a call writes, if that comes from its caller's memory."""
    address, size = arguments[1:3]
    if call.name in ("write", "pwrite64"):
        return _memory(thread, address, min(size, _MOST_WRITTEN))
    if "writev" not in call.name:
        return b""
    pieces = _IOVEC.iter_unpack(_memory(thread, address, _IOVEC.size * min(size, _MOST_IOCBS)))
    return b"".join(_memory(thread, at, min(size, _MOST_WRITTEN)) for at, size in pieces if size)


def program_of(thread: int) -> str:
    with contextlib.suppress(OSError), open(f"/proc/{thread}/comm", errors="replace") as name:
        return name.read().strip()
    return "a program"


def serves_fuse(thread: int) -> bool:
    links = []
    with contextlib.suppress(OSError):
        links = [entry.path for entry in os.scandir(f"/proc/{thread}/fd")]
    for link in links:
        with contextlib.suppress(OSError):
            if os.readlink(link) == "/dev/fuse":
                return True
    return False


def _process_of(thread: int) -> str:
    with open(f"/proc/{thread}/status", errors="replace") as status:
        return "".join(line for line in status if line.startswith("Tgid:"))


def _socket_files(thread: int, address: int, size: int) -> list[str]:
    """Return the file that a bind makes. Only a Unix socket with a path has one."""
    raw = _memory(thread, address, min(size, _LONGEST_ADDRESS))
    path = raw[2:].partition(b"\0")[0]
    if raw[:2] != struct.pack("H", socket.AF_UNIX) or not path:
        return []
    return [_absolute(thread, _AT_FDCWD, os.fsdecode(path))]


def _submitted(thread: int, address: int, count: int) -> Iterator[tuple[str, str]]:
    """Yield the file and the verb of each request that changes one."""
    pointers = _memory(thread, address, 8 * min(count, _MOST_IOCBS))
    for (pointer,) in struct.iter_unpack("Q", pointers):
        operation, descriptor = _IOCB.unpack(_memory(thread, pointer, _IOCB.size))
        if operation in _IOCB_VERBS:
            yield _absolute(thread, descriptor, ""), _IOCB_VERBS[operation]


def _memory(thread: int, address: int, size: int) -> bytes:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address)
    finally:
        os.close(memory)


def _named(place: PathArgument, thread: int, arguments: Sequence[int]) -> tuple[int, str]:
    descriptor, path = _AT_FDCWD, ""
    if place.descriptor is not None:
        (descriptor,) = struct.unpack("i", struct.pack("I", arguments[place.descriptor] % 2**32))
    if place.path is not None and (address := arguments[place.path]):
        path = os.fsdecode(_memory(thread, address, _LONGEST_PATH).partition(b"\0")[0])
    return descriptor, path


def _start(thread: int, descriptor: int) -> str:
    return f"/proc/{thread}/{'cwd' if descriptor == _AT_FDCWD else f'fd/{descriptor}'}"


def _outside_fuse(thread: int, descriptor: int, path: str) -> str:
    """Do as `_absolute` does, but take the part of a path that lies on FUSE as it is written."""
    if not path:
        return _absolute(thread, descriptor, path)
    if own := re.match(r"/proc/(?:self|thread-self)/fd/(\d+)/*", path):
        return _outside_fuse(thread, int(own[1]), path[own.end() :])
    start = "" if path.startswith("/") else os.readlink(_start(thread, descriptor))
    parent, name = os.path.split(f"{start}/{path.strip('/')}")
    points = [mount.path for mount in mountinfo.read(thread) if mount.is_fuse]
    return os.path.normpath(os.path.join(resolve_in(f"/proc/{thread}/root", parent, points), name))


def _absolute(thread: int, descriptor: int, path: str) -> str:
    if path.startswith(("/proc/self/", "/proc/thread-self/")):
        return os.path.realpath(f"/proc/{thread}/{path.split('/', 3)[3]}")
    start = _start(thread, descriptor)
    if not path:
        return os.readlink(start)
    start = f"/proc/{thread}/root" if path.startswith("/") else start  # It may have its own mounts.
    parent, name = os.path.split(f"{start}/{path.strip('/')}")
    directory = os.open(parent, syscalls.O_PATH)
    try:
        return os.path.normpath(os.path.join(os.readlink(f"/proc/self/fd/{directory}"), name))
    finally:
        os.close(directory)
