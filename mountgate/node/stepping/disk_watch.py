"""Search all that a stepped subject writes to a disk, even if the file is gone a moment later."""

import contextlib
import os
import stat
import time
from typing import NamedTuple

from mountgate.node.kernel import forks, mountinfo
from mountgate.node.secrets.needles import Needles, Sieve
from mountgate.node.stepping.calls import Call

_CHUNK = 1 << 20
_LONGEST_WRITE_SECONDS = 0.1
_STORING = ("overlay", "ext4", "xfs", "btrfs", *mountinfo.IN_MEMORY)
_SPOILS_EVIDENCE = ("create", "truncate", "fallocate", "umount")
"""The first three can empty a file, and our descriptor would keep its mount busy."""


class _Write(NamedTuple):
    descriptor: int
    """Our own. It keeps the bytes, whatever becomes of the file's name."""
    path: str
    size_before: int
    started: float


class DiskWatch:
    def __init__(self) -> None:
        self.needles = Needles()
        self.found: dict[str, set[bytes]] = {}
        """The values that each file has held."""
        self.writes: dict[int, _Write] = {}
        """Those that may not have landed yet, by thread."""
        self._is_disk: dict[int, bool] = {}

    def look_for(self, needles: Needles) -> None:
        """With no needles, also forget what was found."""
        self.settle(everything=True)
        self.needles = needles
        self.found = self.found if needles else {}
        self._is_disk.clear()

    def before(self, call: Call, thread: int, arguments: list[int]) -> None:
        """Take note of a call that is about to be let go."""
        if thread in self.writes:
            self._search(self.writes.pop(thread))
        self.settle(everything=call.verb in _SPOILS_EVIDENCE)
        if call.verb == "mount":
            self._is_disk.clear()  # The new filesystem may get the number of an old one.
        if call.verb == "write" and call.places and self.needles:
            number = arguments[call.places[0].descriptor or 0] % 2**32
            with contextlib.suppress(OSError):  # The kernel will refuse the call too.
                self._open(thread, f"/proc/{thread}/fd/{number}")

    def settle(self, *, everything: bool = False) -> None:
        """Search what the finished writes have left."""
        for thread, write in list(self.writes.items()):
            is_overdue = time.monotonic() - write.started > _LONGEST_WRITE_SECONDS
            if everything or is_overdue or forks.state(thread) not in "RD":
                self._search(self.writes.pop(thread))

    def _open(self, thread: int, link: str) -> None:
        path = os.readlink(link)
        if not path.startswith("/") or path.startswith("/memfd:"):
            return
        # Even a stat can hang on FUSE, whose daemon may be waiting for this very process.
        with open(link.replace("/fd/", "/fdinfo/"), "rb", buffering=0) as facts:
            mount_id = int(facts.read().partition(b"mnt_id:")[2].split()[0])
        if mount_id not in self._is_disk:
            table = mountinfo.read(thread)
            self._is_disk[mount_id] = any(
                mount.id == mount_id and mount.fstype in _STORING and not table.is_memory(mount)
                for mount in table
            )
        if self._is_disk[mount_id] and stat.S_ISREG((status := os.stat(link)).st_mode):
            name = path.removesuffix(" (deleted)")
            descriptor = os.open(link, os.O_RDONLY)
            self.writes[thread] = _Write(descriptor, name, status.st_size, time.monotonic())

    def _search(self, write: _Write) -> None:
        sieve = Sieve(self.needles)
        with open(write.descriptor, "rb", buffering=0) as file:
            has_grown = os.fstat(write.descriptor).st_size > write.size_before
            file.seek(max(0, write.size_before - (self.needles.longest if has_grown else _CHUNK)))
            while chunk := file.read(_CHUNK):
                sieve.feed(chunk)
        if sieve.seen:
            self.found.setdefault(write.path, set()).update(sieve.seen)
