"""Walk a directory tree, and record its entries. Every look at a tree goes through `walk`."""

import contextlib
import os
import stat
from collections import deque
from collections.abc import Callable, Container, Iterator
from operator import attrgetter
from typing import NamedTuple

from mountgate.node.observe import dead_mounts

GONE = (FileNotFoundError, NotADirectoryError)
"""What a path answers once another process has removed it, or a directory above it."""

Choice = Callable[[os.DirEntry[str]], object]


class TreeEntry(NamedTuple):
    """An entry as it was at one moment, to compare with itself later."""

    content: bytes | str | int | None = None
    """A file's first bytes, a link's text, or else the type bits of its mode."""
    permissions: str = ""
    modified: int | None = None

    @property
    def access(self) -> str:
        """All but its content, in words."""
        if self.modified is None:
            return self.permissions
        return f"{self.permissions} modified {self.modified}"


def is_directory(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False)


def walk(
    top: str,
    *,
    enters: Choice = is_directory,
    leaves_out: Choice | None = None,
    unopened: Container[str] = (),
    ignored: tuple[type[OSError], ...] = GONE,
    shallowest_first: bool = False,
    past_dead_mounts: bool = False,
) -> Iterator[os.DirEntry[str]]:
    """Yield the entries beneath `top` by name, and list a directory only after yielding it.

    Links are not followed, unless `enters` chooses them. An `unopened` path is yielded but never
    touched, since even a stat of a mount may hang. A directory whose listing fails with an
    `ignored` error counts as empty, and with `past_dead_mounts` so does one on a dead mount.
    """

    def listing(directory: str) -> list[os.DirEntry[str]]:
        try:
            return sorted(os.scandir(directory), key=attrgetter("name"))
        except ignored:
            return []
        except OSError as error:
            if past_dead_mounts and dead_mounts.is_sign(error):
                return []
            raise

    pending = deque(listing(top))
    while pending:
        entry = pending.popleft()
        if leaves_out and leaves_out(entry):
            continue
        yield entry
        if entry.path not in unopened and enters(entry):
            if shallowest_first:
                pending.extend(listing(entry.path))
            else:
                pending.extendleft(reversed(listing(entry.path)))


def record(path: str, status: os.stat_result, most_bytes: int, *, all_times: bool) -> TreeEntry:
    """Without `all_times`, only a regular file's time counts: a directory's changes with every
    mount point that is made or removed in it."""
    permissions = f"{stat.S_IMODE(status.st_mode):04o} {status.st_uid}:{status.st_gid}"
    if stat.S_ISREG(status.st_mode):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = os.read(descriptor, most_bytes)
        finally:
            os.close(descriptor)
        return TreeEntry(data, permissions, status.st_mtime_ns)
    content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else stat.S_IFMT(status.st_mode)
    return TreeEntry(content, permissions, status.st_mtime_ns if all_times else None)


def stock(directory: str, most_bytes: int = 8 << 20) -> dict[str, TreeEntry]:
    """Record a small tree that nobody may change in any way."""
    found = {}
    for path in (directory, *(entry.path for entry in walk(directory))):
        with contextlib.suppress(FileNotFoundError):
            found[path] = record(path, os.lstat(path), most_bytes, all_times=True)
    return found
