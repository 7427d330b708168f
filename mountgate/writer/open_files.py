"""Hold files open as a slow reader does, and notice if one changes. This runs in a node's init."""

import contextlib
import os
import stat
from collections.abc import Iterable

from mountgate.node.observe import container

_LARGEST_FILE = 2 << 20
_MOST_HELD = 24

_held: dict[int, tuple[str, int, bytes]] = {}
"""For each inode, oldest first: its path, its descriptor, and what it held when it was opened."""


def hold(pid: int, paths: Iterable[str]) -> None:
    """Open these files of a container, and keep the latest of those that are open already."""
    new: dict[int, str] = {}
    with container.entered(pid):
        for path in paths:
            with contextlib.suppress(OSError):
                if stat.S_ISREG((status := os.stat(path)).st_mode) and status.st_ino not in _held:
                    new.setdefault(status.st_ino, path)
        for inode, path in [*new.items()][-_MOST_HELD:]:
            with contextlib.suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY)
                _held[inode] = (path, descriptor, _content(descriptor))
    release(keeping=_MOST_HELD)


def changed() -> list[str]:
    return [path for path, descriptor, data in _held.values() if _content(descriptor) != data]


def release(keeping: int = 0) -> None:
    while len(_held) > keeping:
        os.close(_held.pop(next(iter(_held)))[1])


def _content(descriptor: int) -> bytes:
    return os.pread(descriptor, min(os.fstat(descriptor).st_size, _LARGEST_FILE), 0)
