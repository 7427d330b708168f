"""Keep the ends of what a child prints, and search all of it for secrets as it passes."""

import contextlib
import os

from mountgate.first_error import ending
from mountgate.node.secrets.needles import Sieve

_KEPT = 256 * 1024
_START = 64 * 1024
_SHOWN = 16 * 1024
_LARGEST_READ = 1 << 16
"""All that a pipe or a terminal holds."""


def _without_middle(log: bytes) -> bytes:
    """The start has the first error. Only whole lines are kept of it, or a secret could be cut."""
    if len(log) <= _KEPT:
        return log
    start, end = log[: log.rfind(b"\n", 0, _START) + 1], log[_START - _KEPT :]
    return start + end[end.find(b"\n") + 1 :] if start and b"\n" in end[:_START] else log[-_KEPT:]


class Output:
    def __init__(self) -> None:
        self.log = b""
        """Its start, and an end that is long enough to outlast a shell's trace."""
        self.sieve = Sieve()
        """All of the child's standard error passes through this."""

    @property
    def stderr(self) -> bytes:
        """As much of the log as a report should quote."""
        return os.fsencode(ending(os.fsdecode(self.log), _SHOWN))

    def _take(self, source: int, sieve: Sieve) -> bool:
        """Log at least all that a non-blocking source holds. Return False if it held nothing."""
        data = b""
        with contextlib.suppress(BlockingIOError):
            while len(data) < 2 * _LARGEST_READ and (chunk := os.read(source, _LARGEST_READ)):
                data += chunk
        if data:
            sieve.feed(data)
            self.log = _without_middle(self.log + data)
        return bool(data)
