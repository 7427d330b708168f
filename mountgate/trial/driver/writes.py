"""Keep a journal of the runs of --writer-cmd, from which a reproducer is printed.

It lies in memory that the driver shares with its agents. So it outlasts a kill, takes no system
call that would be a step, and is in no file where its secrets would count as leaked.
"""

import contextlib
import itertools
import mmap
import os
import struct
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from mountgate.node.sandbox.layout import PRIVATE

_FILE = f"{PRIVATE}/writes"
_BYTES = 64 << 20
_SIZE = struct.Struct("I")
_MOST_KEYS = 8
_MOST_ENTRIES = 64
_MOST_READ = 128

_Entry = str | bytes | None
"""A link's text, a file's first bytes, or None for a directory."""


class Damage(NamedTuple):
    """What somebody else did to an entry of a volume, between two writes."""

    path: str
    key: str
    """If it is not empty, the entry is what this key leads to, or `levels` directories above."""
    levels: int
    fate: Literal["removed", "rewritten", "linked"]
    data: bytes = b""
    """Its new content, or the link's text."""
    leads_to: Literal["file", "directory", "fuller directory"] = "file"


class Write(msgspec.Struct):
    time: float
    volume: bytes
    request: bytes
    file_points: list[str]
    """The mount points that are files."""
    is_full: bool
    damage: list[Damage]
    has_ended: bool = False


def _entries(directory: str, prefix: str = "") -> Iterator[tuple[str, _Entry]]:
    for entry in list(os.scandir(directory)):
        if entry.is_symlink():
            yield prefix + entry.name, os.readlink(entry)
        elif entry.is_dir():
            yield prefix + entry.name, None
            yield from _entries(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            with open(entry, "rb", buffering=0) as file:
                yield prefix + entry.name, file.read(_MOST_READ)


def _listing(volume: str) -> dict[str, _Entry] | None:
    """Only a small volume is listed, since every sync of every run pays for it."""
    with contextlib.suppress(OSError):
        found = dict(itertools.islice(_entries(volume), _MOST_ENTRIES))
        return found if len(found) < _MOST_ENTRIES else None
    return None


class _Stock(NamedTuple):
    entries: dict[str, _Entry]
    real: dict[str, str]
    """Where each key leads, in the volume."""

    def _role(self, path: str) -> tuple[str, int]:
        """Name an entry by a key, since a writer's own names are often random."""
        for key, real in self.real.items():
            if real != key and f"{real}/".startswith(f"{path}/"):
                return key, real.count("/") - path.count("/")
        return "", 0

    def damage(self, volume: str) -> Iterator[Damage]:
        if (now := _listing(volume)) is None:
            return
        for path, was in self.entries.items():
            parent, entry = os.path.dirname(path), now.get(path, False)
            if entry == was or (parent and now.get(parent, False) is not None):
                continue
            place = (path, *self._role(path))
            if isinstance(entry, str):
                end = f"{volume}/{path}"
                damage = Damage(*place, "linked", os.fsencode(entry))
                if os.path.isdir(end):
                    is_fuller = os.path.exists(f"{end}/theirs")
                    kind: Literal["directory", "fuller directory"]
                    kind = "fuller directory" if is_fuller else "directory"
                    damage = damage._replace(leads_to=kind)
                yield damage
            elif isinstance(entry, bytes):
                yield Damage(*place, "rewritten", entry)
            elif entry is False:
                yield Damage(*place, "removed")


class Journal:
    """Make it in the driver, before any agent."""

    def __init__(self) -> None:
        self._descriptor = os.open(_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        os.unlink(_FILE)
        os.ftruncate(self._descriptor, _BYTES)
        self._memory = mmap.mmap(self._descriptor, _BYTES)
        self._stocks: dict[str, _Stock] = {}

    def _append(self, record: bytes) -> None:
        """The first word has the length of all that follows. An empty record ends a write."""
        (used,) = _SIZE.unpack_from(self._memory)
        record = _SIZE.pack(len(record)) + record
        start = _SIZE.size + (used if _SIZE.size + used + len(record) <= _BYTES else 0)
        self._memory[start : start + len(record)] = record
        _SIZE.pack_into(self._memory, 0, start + len(record) - _SIZE.size)

    @contextlib.contextmanager
    def noting(
        self, volume: str, request: bytes, keys: Collection[str], mount_points: Collection[str]
    ) -> Iterator[None]:
        stock, room = self._stocks.pop(volume, None), os.statvfs(volume)
        files = [point for point in mount_points if not os.path.isdir(f"{volume}/{point}")]
        is_full, damage = room.f_bavail <= 1 < room.f_blocks, stock.damage(volume) if stock else ()
        write = Write(time.monotonic(), os.fsencode(volume), request, files, is_full, [*damage])
        with contextlib.suppress(UnicodeError):  # A name of the writer's is not UTF-8.
            self._append(msgspec.msgpack.encode(write))
        yield
        self._append(b"")
        if len(keys) <= _MOST_KEYS and (entries := _listing(volume)) is not None:
            top = f"{os.path.realpath(volume)}/"
            real = {key: os.path.realpath(top + key).removeprefix(top) for key in keys}
            self._stocks[volume] = _Stock(entries, real)


def read(driver: int) -> list[Write]:
    """Return the journal of the driver with this PID. This runs inside the node."""
    links = (link for link in Path(f"/proc/{driver}/fd").iterdir() if link.is_symlink())
    writes: list[Write] = []
    with next(link for link in links if os.readlink(link).startswith(_FILE)).open("rb") as file:
        (used,) = _SIZE.unpack(file.read(_SIZE.size))
        while file.tell() < _SIZE.size + used:
            if record := file.read(*_SIZE.unpack(file.read(_SIZE.size))):
                writes.append(msgspec.msgpack.decode(record, type=Write))
            elif writes:
                writes[-1].has_ended = True
    return writes
