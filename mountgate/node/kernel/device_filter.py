"""A BPF program that lets a cgroup open only the block devices in a set (Linux 4.15)."""

import contextlib
import ctypes
import errno
import os
import resource
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from mountgate.node.kernel.syscalls import checked, libc

_BPF_CALLS = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361}
_MAP_CREATE, _MAP_UPDATE, _MAP_DELETE, _PROGRAM_LOAD, _PROGRAM_ATTACH = 0, 2, 3, 5, 8
_HASH_MAP, _DEVICE_PROGRAM, _ON_DEVICE_ACCESS = 1, 15, 6
_ALLOW_MULTI = 2
"""Cgroups further down may have programs too, as runc gives them. All must then agree."""
_MOST_DEVICES = 512
_KEY = struct.Struct("II")
"""The major and the minor number."""

# A code, two registers (the source in the high four bits), an offset and a constant.
_INSTRUCTION = struct.Struct("<BBhi")
_LOAD, _STORE, _LOAD_WIDE, _SET, _COPY, _ADD = 0x61, 0x63, 0x18, 0xB7, 0xBF, 0x07
_IF_ANY_BIT, _IF_EQUAL, _CALL, _EXIT = 0x45, 0x15, 0x85, 0x95
_RESULT, _FIRST, _SECOND, _STACK = 0, 1, 2, 10
_IS_MAP, _LOOK_UP = 1, 1
_ACCESS_AT, _MAJOR_AT, _MINOR_AT = 0, 4, 8
_BLOCK, _READ_OR_WRITE = 1, 6 << 16


def _code(allowed: int) -> bytes:
    allow, refuse = ([(_SET, _RESULT, 0, answer), (_EXIT, 0, 0, 0)] for answer in (1, 0))
    code = [
        (_LOAD, _SECOND | _FIRST << 4, _ACCESS_AT, 0),
        (_IF_ANY_BIT, _SECOND, len(allow), _BLOCK),
        *allow,
        (_IF_ANY_BIT, _SECOND, len(allow), _READ_OR_WRITE),
        *allow,
        (_LOAD, _SECOND | _FIRST << 4, _MAJOR_AT, 0),
        (_STORE, _STACK | _SECOND << 4, -8, 0),
        (_LOAD, _SECOND | _FIRST << 4, _MINOR_AT, 0),
        (_STORE, _STACK | _SECOND << 4, -4, 0),
        (_LOAD_WIDE, _FIRST | _IS_MAP << 4, 0, allowed),
        (0, 0, 0, 0),  # The upper half of that constant.
        (_COPY, _SECOND | _STACK << 4, 0, 0),
        (_ADD, _SECOND, 0, -_KEY.size),
        (_CALL, 0, 0, _LOOK_UP),
        (_IF_EQUAL, _RESULT, len(allow), 0),
        *allow,
        *refuse,
    ]
    return b"".join(_INSTRUCTION.pack(*instruction) for instruction in code)


def _bpf(command: int, layout: str, *fields: int | bytes) -> int:
    """A field of bytes is passed by its address."""
    number = _BPF_CALLS.get(os.uname().machine)
    if number is None or sys.maxsize < 1 << 32:
        raise OSError(errno.ENOSYS, "mountgate has no BPF for this architecture")
    held = [ctypes.create_string_buffer(f) if isinstance(f, bytes) else f for f in fields]
    packed = struct.pack(layout, *(f if isinstance(f, int) else ctypes.addressof(f) for f in held))
    return checked(libc.syscall(number, command, packed, len(packed)))


@contextlib.contextmanager
def _unlimited_locked_memory() -> Iterator[None]:
    """Before Linux 5.11, all of a user's maps and programs count against this small limit."""
    limits = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, limits)


class DeviceFilter:
    """The set starts empty. The program stays with the cgroup until that is removed."""

    def __init__(self, cgroup: Path) -> None:
        with _unlimited_locked_memory(), contextlib.ExitStack() as stack:
            allowed = _bpf(_MAP_CREATE, "IIII", _HASH_MAP, _KEY.size, 1, _MOST_DEVICES)
            stack.callback(os.close, allowed)
            code = _code(allowed)
            length = len(code) // _INSTRUCTION.size
            program = _bpf(_PROGRAM_LOAD, "IIQQ", _DEVICE_PROGRAM, length, code, b"")
            stack.callback(os.close, program)
            stack.callback(os.close, directory := os.open(cgroup, os.O_RDONLY))
            _bpf(_PROGRAM_ATTACH, "IIII", directory, program, _ON_DEVICE_ACCESS, _ALLOW_MULTI)
            self._allowed = os.dup(allowed)

    def add(self, device: int) -> None:
        _bpf(_MAP_UPDATE, "IQQ", self._allowed, _key(device), b"\1")

    def discard(self, device: int) -> None:
        with contextlib.suppress(FileNotFoundError):
            _bpf(_MAP_DELETE, "IQ", self._allowed, _key(device))


def _key(device: int) -> bytes:
    return _KEY.pack(os.major(device), os.minor(device))
