"""Serve an image as one FUSE file. A loop device on that is a disk whose reads can be made to fail.

Like a real disk, it loses what was not flushed when its power goes. It also keeps a large disk
cheap: on tmpfs itself, a request to zero a range would fill memory.
"""

import contextlib
import errno
import os
import signal
import stat
import struct

from mountgate.node.disks.images import Extent, Image

FAIL_READS, MEND_READS, LOSE_POWER = signal.SIGUSR1, signal.SIGUSR2, signal.SIGPWR

_REQUEST, _REPLY = struct.Struct("IIQ24x"), struct.Struct("IiQ")
_RANGE, _WIDE_RANGE = struct.Struct("8xQI20x"), struct.Struct("8xQQ")
_GETATTR, _OPEN, _READ, _WRITE, _STATFS, _INIT, _FALLOCATE = 3, 14, 15, 16, 17, 26, 43
_RELEASE, _FSYNC, _FLUSH = 18, 20, 25
_UNANSWERED = (2, 36, 42)
"""FORGET, INTERRUPT and BATCH_FORGET."""
_BIG_WRITES, _MAX_PAGES, _DIRECT_IO = 1 << 5, 1 << 22, 1
_PAGE, _PAGES = 4096, 256
_FIRST_WITH_LONG_INIT, _SHORT_INIT = 23, 24
"""A minor version of the protocol, and the most bytes that the ones before it take (Linux 3.14)."""
_ENDLESS = 1 << 56
"""The file's size. The loop device has the real one, and can change it without asking here."""

_FIXED_ANSWERS = {
    _INIT: struct.pack("4I4xI4xH34x", 7, 28, 0, _BIG_WRITES | _MAX_PAGES, _PAGES * _PAGE, _PAGES),
    _GETATTR: struct.pack("16x2Q44x2I20x", 1, _ENDLESS, stat.S_IFREG | 0o600, 1),
    _STATFS: struct.pack("40x3I28x", _PAGE, 255, _PAGE),
    _OPEN: struct.pack("8xI4x", _DIRECT_IO),
    **dict.fromkeys((_RELEASE, _FLUSH), b""),
}


class ImageServer:
    """Make it in the process that will serve, since it takes that one's signals."""

    def __init__(self, connection: int, image: Image) -> None:
        self._connection, self._image = connection, image
        self._can_read = True
        for number in (FAIL_READS, MEND_READS):
            signal.signal(number, self._take_order)
        self._overwritten: list[Extent] = []
        """What the writes since the last flush have replaced. They are only in the disk's cache."""
        signal.signal(LOSE_POWER, self._lose_power)

    def _lose_power(self, *_: object) -> None:
        for offset, data in reversed(self._overwritten):
            self._image.write(offset, data)
        os._exit(0)

    def _take_order(self, number: int, _: object) -> None:
        self._can_read = number == MEND_READS

    def serve(self) -> None:
        """Go on until the file has been closed for the last time."""
        request = memoryview(bytearray((_PAGES + 1) * _PAGE))
        while True:
            try:
                size = os.readv(self._connection, [request])
            except FileNotFoundError:  # Its caller has given up.
                continue
            except OSError:
                return
            _, opcode, unique = _REQUEST.unpack_from(request)
            if opcode in _UNANSWERED:
                continue
            try:
                error, body = 0, self._answer(opcode, request[_REQUEST.size : size])
            except OSError as failure:
                error, body = failure.errno or errno.EIO, b""
            with contextlib.suppress(FileNotFoundError):
                header = _REPLY.pack(_REPLY.size + len(body), -error, unique)
                os.writev(self._connection, [header, body])

    def _answer(self, opcode: int, body: memoryview) -> bytes:
        if opcode == _READ:
            if not self._can_read:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return self._image.read(*_RANGE.unpack_from(body))
        if opcode == _WRITE:
            offset, size = _RANGE.unpack_from(body)
            self._overwritten.append((offset, self._image.read(offset, size)))
            self._image.write(offset, bytes(body[_RANGE.size :]))
            return struct.pack("I4x", size)
        if opcode == _FALLOCATE:  # A loop device asks only to discard a range, or to zero one.
            self._image.erase(*_WIDE_RANGE.unpack_from(body))
            return b""
        if opcode == _FSYNC:
            self._overwritten.clear()
            return b""
        if opcode == _INIT and struct.unpack_from("4xI", body)[0] < _FIRST_WITH_LONG_INIT:
            return _FIXED_ANSWERS[_INIT][:_SHORT_INIT]
        if opcode not in _FIXED_ANSWERS:
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
        return _FIXED_ANSWERS[opcode]
