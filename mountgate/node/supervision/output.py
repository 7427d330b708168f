"""Keep the end of what a child prints, and search all of it for secrets as it passes."""

import contextlib
import os

from mountgate.first_error import ending
from mountgate.node.secrets.needles import Sieve

_KEPT = 256 * 1024
_SHOWN = 16 * 1024
_LARGEST_READ = 1 << 16
"""All that a pipe or a terminal holds."""


def _ending(data: bytes, size: int) -> bytes:
    return data if len(data) <= size else os.fsencode(ending(os.fsdecode(data), size))


class Output:
    def __init__(self) -> None:
        self.log = b""
        """Its first error, and an end that is long enough to outlast a shell's trace."""
        self.sieve = Sieve()
        """All of the child's standard error passes through this."""

    @property
    def stderr(self) -> bytes:
        """As much of the log as a report should quote."""
        return _ending(self.log, _SHOWN)

    def _take(self, source: int, sieve: Sieve) -> bool:
        """Log at least all that a non-blocking source holds. Return False if it held nothing."""
        data = b""
        with contextlib.suppress(BlockingIOError):
            while len(data) < 2 * _LARGEST_READ and (chunk := os.read(source, _LARGEST_READ)):
                data += chunk
        if data:
            sieve.feed(data)
            self.log = _ending(self.log + data, _KEPT)
        return bool(data)
