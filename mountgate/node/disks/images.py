"""Keep the bytes of a disk in a sparse file in memory, where zeros cost nothing."""

import ctypes
import errno
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from mountgate.node.kernel import syscalls
from mountgate.node.sandbox.layout import PRIVATE

BLOCK = 4096

_CHUNK = 1 << 20
_PUNCH_HOLE = 3

Extent = tuple[int, bytes]
"""An offset, and the bytes that are there."""


class Image(NamedTuple):
    """A file without a name, which the node's init holds open."""

    descriptor: int

    @classmethod
    def new(cls, size: int, extents: Iterable[Extent] = ()) -> "Image":
        """Call this in the init."""
        image = cls(os.open(path := f"{PRIVATE}/disk.img", os.O_RDWR | os.O_CREAT | os.O_EXCL))
        os.unlink(path)
        image.resize(size)
        for offset, data in extents:
            image.write(offset, data)
        return image

    @property
    def path(self) -> str:
        """Where any process in the node can open it."""
        return f"/proc/1/fd/{self.descriptor}"

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def resize(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def write(self, offset: int, data: bytes) -> None:
        if data == bytes(len(data)):
            self.erase(offset, len(data))
        else:
            os.pwrite(self.descriptor, data, offset)

    def erase(self, offset: int, size: int) -> None:
        place = map(ctypes.c_int64, (offset, size))
        syscalls.checked(syscalls.libc.fallocate(self.descriptor, _PUNCH_HOLE, *place))

    def _chunks(self) -> Iterator[Extent]:
        """At the end of the data, tmpfs on Linux 3.10 answers EINVAL in place of ENXIO."""
        end = 0
        while True:
            try:
                start = os.lseek(self.descriptor, end, syscalls.SEEK_DATA)
            except OSError as error:
                if error.errno in (errno.ENXIO, errno.EINVAL):  # Only a hole is left.
                    return
                raise
            end = min(os.lseek(self.descriptor, start, syscalls.SEEK_HOLE), start + _CHUNK)
            yield start, self.read(start, end - start)

    def extents(self) -> list[Extent]:
        """Return each block that is not all zeros."""
        return [
            (start + at, block)
            for start, chunk in self._chunks()
            for at in range(0, len(chunk), BLOCK)
            if (block := chunk[at : at + BLOCK]) != bytes(len(block))
        ]

    def lacks(self, blocks: Mapping[int, bytes]) -> list[int]:
        """Return the offsets at which it has other bytes than these."""
        return [at for at, data in blocks.items() if self.read(at, len(data)) != data]

    def digest(self) -> str:
        summed = hashlib.sha256()
        for offset, block in self.extents():
            summed.update(b"%d:%s" % (offset, block))
        return summed.hexdigest()

    def copy(self) -> "Image":
        return Image.new(self.size(), self.extents())

    def close(self) -> None:
        os.close(self.descriptor)


def write_through(device: str, offset: int, data: bytes) -> None:
    with open(device, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), data, offset)
        os.fsync(file.fileno())
