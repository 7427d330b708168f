"""Serve a directory through FUSE, as s3fs serves a bucket, until told to hang or to go stale.

Its files can be read and deleted, which is all that a teardown might do to them.
"""

import contextlib
import errno
import os
import re
import select
import signal
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mountgate.node.observe import processes

ORDERS = {"hang": signal.SIGUSR1, "go-stale": signal.SIGUSR2, "start-clock": signal.SIGALRM}

_REQUEST, _REPLY = struct.Struct("IIQQ8xI4x"), struct.Struct("IiQ")
_READING = struct.Struct("QQI")
_LOOKUP, _FORGET, _GETATTR, _READLINK, _UNLINK, _RMDIR = 1, 2, 3, 5, 10, 11
_OPEN, _READ, _STATFS, _RELEASE, _FLUSH, _INIT = 14, 15, 17, 18, 25, 26
_OPENDIR, _READDIR, _RELEASEDIR, _INTERRUPT, _BATCH_FORGET = 27, 28, 29, 36, 42
_CLOSING = (_RELEASE, _RELEASEDIR, _FLUSH)
_NAMES_LAST = 86400
"""Seconds. If a name expired on a broken mount, the kernel would detach what is mounted on it."""


@dataclass
class _Waiter:
    thread: int
    since: float
    is_interrupted: bool = False

    @property
    def is_dying(self) -> bool:
        try:
            status = Path(f"/proc/{self.thread}/status").read_text(errors="replace")
        except OSError:  # Before Linux 4.12, a request has the host's number for the thread.
            return self.is_interrupted
        pending = re.findall(r"^(?:Sig|Shd)Pnd:\s*(\w+)", status, re.MULTILINE)
        return any(int(mask, 16) >> (signal.SIGKILL - 1) & 1 for mask in pending)


def _attributes(path: str) -> bytes:
    found = os.lstat(path)
    times = [int(found.st_mtime)] * 3
    owner = (found.st_mode, found.st_nlink, found.st_uid, found.st_gid)
    return struct.pack("6Q12x4I12x", found.st_ino, found.st_size, 0, *times, *owner)


class Daemon:
    """Make it in the process that will serve, since it takes that one's signals."""

    def __init__(self, device: int, directory: str, abort_after: float) -> None:
        self._device, self._abort_after = device, abort_after
        self._nodes = ["", directory]
        self._listings: list[list[os.DirEntry[str]]] = []
        self._waiters: dict[int, _Waiter] = {}
        self._told: set[int] = set()
        for number in ORDERS.values():
            signal.signal(number, lambda received, _: self._told.add(received))

    def serve(self) -> str | None:
        """Go on until the mount is gone, or return the command line that has waited too long."""
        while True:
            if select.select([self._device], [], [], 0.02 if self._waiters else None)[0]:
                try:
                    self._take(os.read(self._device, 1 << 18))
                except (BlockingIOError, FileNotFoundError):  # Its caller has given up.
                    pass
                except OSError:
                    return None
            for unique, waiter in list(self._waiters.items()):
                waited = time.monotonic() - waiter.since
                if waiter.is_dying:  # It cannot end before it has an answer.
                    self._reply(unique, errno.EINTR)
                    del self._waiters[unique]
                elif ORDERS["start-clock"] in self._told and waited > self._abort_after:
                    return processes.command_line(waiter.thread)

    def _take(self, request: bytes) -> None:
        _, opcode, unique, node, thread = _REQUEST.unpack_from(request)
        body = request[_REQUEST.size :]
        if opcode in (_FORGET, _BATCH_FORGET):
            return
        if opcode == _INTERRUPT:
            if waiter := self._waiters.get(struct.unpack_from("Q", body)[0]):
                waiter.is_interrupted = True
        elif opcode in _CLOSING:
            self._reply(unique)
        elif ORDERS["hang"] in self._told:
            self._waiters[unique] = _Waiter(thread, time.monotonic())
        elif ORDERS["go-stale"] in self._told and opcode != _INIT:  # That would end the mount.
            self._reply(unique, errno.ESTALE)
        else:
            try:
                self._reply(unique, body=self._answer(opcode, self._nodes[node], body))
            except OSError as error:
                self._reply(unique, error.errno or errno.EIO)

    def _reply(self, unique: int, error: int = 0, body: bytes = b"") -> None:
        with contextlib.suppress(OSError):  # Its caller has given up, or the mount is aborted.
            os.write(self._device, _REPLY.pack(_REPLY.size + len(body), -error, unique) + body)

    def _answer(self, opcode: int, path: str, body: bytes) -> bytes:
        child = f"{path}/{os.fsdecode(body.partition(bytes(1))[0])}"
        answers: dict[int, Callable[[], bytes | None]] = {
            _INIT: lambda: struct.pack("IIII4xI", 7, 22, 0, 0, 4096),
            _STATFS: lambda: bytes(80),
            _GETATTR: lambda: bytes(16) + _attributes(path),
            _LOOKUP: lambda: self._look_up(child),
            _READLINK: lambda: os.fsencode(os.readlink(path)),
            _UNLINK: lambda: os.unlink(child),
            _RMDIR: lambda: os.rmdir(child),
            _OPEN: lambda: bytes(16),
            _READ: lambda: self._read(path, *_READING.unpack_from(body)[1:]),
            _OPENDIR: lambda: self._open_directory(path),
            _READDIR: lambda: self._next_entry(*_READING.unpack_from(body)[:2]),
        }
        if opcode not in answers:
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
        return answers[opcode]() or b""

    def _look_up(self, path: str) -> bytes:
        attributes = _attributes(path)
        if path not in self._nodes:
            self._nodes.append(path)
        return struct.pack("QQQ16x", self._nodes.index(path), 0, _NAMES_LAST) + attributes

    def _read(self, path: str, offset: int, size: int) -> bytes:
        return Path(path).read_bytes()[offset : offset + size]

    def _open_directory(self, path: str) -> bytes:
        self._listings.append(list(os.scandir(path)))
        return struct.pack("Q8x", len(self._listings) - 1)

    def _next_entry(self, handle: int, offset: int) -> bytes:
        for entry in self._listings[handle][offset : offset + 1]:
            name = os.fsencode(entry.name)
            header = struct.pack("QQI4x", entry.inode(), offset + 1, len(name))
            return header + name + bytes(-len(name) % 8)
        return b""
