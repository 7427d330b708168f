"""File system events."""

import enum
import os
import struct
from typing import NamedTuple

from mountgate.node.kernel.syscalls import StrPath, checked, libc

_HEADER = struct.Struct("iIII")


class Change(enum.IntFlag):
    MODIFY = 0x2
    ATTRIB = 0x4
    MOVED_FROM = 0x40
    MOVED_TO = 0x80
    CREATE = 0x100
    DELETE = 0x200
    DELETE_SELF = 0x400
    MOVE_SELF = 0x800


OF_CONTENT = Change(sum(Change) - Change.ATTRIB)
"""Every change but that of a mode, an owner or a time."""


class Event(NamedTuple):
    watched: str
    change: Change
    name: str

    def __str__(self) -> str:
        return f"{self.change.name} {os.path.join(self.watched, self.name).rstrip('/')}"


class Inotify:
    def __init__(self, changes: Change = OF_CONTENT) -> None:
        self._mask = int(changes)
        self._descriptor = checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._watched: dict[int, str] = {}

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def watch(self, path: StrPath) -> None:
        watch = libc.inotify_add_watch(self._descriptor, os.fsencode(path), self._mask)
        self._watched[checked(watch, path)] = os.fspath(path)

    def drain(self) -> list[Event]:
        """Every event so far. The kernel queues one before the call that caused it returns."""
        events: list[Event] = []
        while True:
            try:
                buffer = os.read(self._descriptor, 1 << 16)
            except BlockingIOError:
                return events
            offset = 0
            while offset < len(buffer):
                watch, mask, _, size = _HEADER.unpack_from(buffer, offset)
                offset += _HEADER.size + size
                if mask & self._mask:
                    name = os.fsdecode(buffer[offset - size : offset].rstrip(b"\0"))
                    events.append(Event(self._watched[watch], Change(mask & self._mask), name))
