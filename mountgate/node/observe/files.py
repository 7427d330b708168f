"""Read the contents of directories."""

import contextlib
import errno
import gzip
import os
import stat
import zlib
from collections.abc import Container, Iterator
from typing import NamedTuple

from mountgate.node.secrets.needles import Needles, Sieve

_DEEPEST = 32
LOG_TAIL = 4000
_LARGEST_READ = 8 << 20
_CHUNK = 1 << 20
_GZIP = b"\x1f\x8b"


class NotAFile(NamedTuple):
    """What stands at a path in place of a readable file."""

    what: str

    def __repr__(self) -> str:
        return f"<{self.what}>"


EMPTY_DIRECTORY = NotAFile("an empty directory")


class Files(dict[str, bytes | NotAFile]):
    """Content by relative path. It remembers its directory, to explain a failed comparison."""

    directory = "/"
    place = "the container"


class Status(NamedTuple):
    mode: int
    group: int
    inode: int
    modified: int


def content(path: str) -> bytes | NotAFile | None:
    """What an application would read. None if nothing is there."""
    try:
        if not stat.S_ISREG(mode := os.stat(path).st_mode):
            return NotAFile("a directory" if stat.S_ISDIR(mode) else "a special file")
        with open(path, "rb", buffering=0) as file:
            return file.read(min(os.fstat(file.fileno()).st_size + 1, _LARGEST_READ))
    except (FileNotFoundError, NotADirectoryError):
        return NotAFile("a dangling link") if os.path.islink(path) else None
    except OSError as error:
        return NotAFile(f"unreadable: {errno.errorcode[error.errno or 0]}")


def _visible(directory: str, depth: int = 0) -> Iterator[tuple[str, bytes | NotAFile]]:
    for name in sorted(os.listdir(directory)):
        path = os.path.join(directory, name)
        if name.startswith(".."):
            continue
        if os.path.isdir(path) and depth < _DEEPEST:
            try:
                below = [(f"{name}/{rest}", found) for rest, found in _visible(path, depth + 1)]
            except PermissionError:
                below = [(name, NotAFile("unreadable: EACCES"))]
            yield from below or [(name, EMPTY_DIRECTORY)]
        elif (found := content(path)) is not None:
            yield name, found


def visible(directory: str) -> Files:
    """What an application finds: links are followed, and a writer's own `..` names left out."""
    try:
        files = Files(_visible(directory))
    except (FileNotFoundError, NotADirectoryError):
        files = Files({".": content(directory) or NotAFile("no such directory")})
    except PermissionError:
        files = Files({".": NotAFile("unreadable: EACCES")})
    files.directory = directory
    return files


def named(*paths: str) -> Files:
    """These files, by absolute path. Those that do not exist are left out."""
    return Files({path: found for path in paths if (found := content(path)) is not None})


def status(path: str) -> Status | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return Status(stat.S_IMODE(found.st_mode), found.st_gid, found.st_ino, found.st_mtime_ns)


def link_target(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def inventory(directory: str, unopened: Container[str] = ()) -> dict[str, int]:
    """Every entry beneath a directory, links not followed, with the size of regular files."""
    entries = {}
    pending = [directory]
    while pending:
        try:
            with os.scandir(pending.pop()) as listing:
                for entry in listing:
                    if entry.path in unopened:  # Even a stat of a mount may hang.
                        entries[entry.path] = 0
                        continue
                    with contextlib.suppress(FileNotFoundError):
                        regular = entry.is_file(follow_symlinks=False)
                        entries[entry.path] = entry.stat().st_size if regular else 0
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
    return entries


def values_in(path: str, needles: Needles) -> set[bytes]:
    """Return those of the needles' values that a regular file of any size holds.

    Backups and rotated logs are often in gzip, so such a file is searched unpacked too.
    """
    sieve = Sieve(needles)
    with open(path, "rb", buffering=0) as file:
        while needles and (chunk := file.read(_CHUNK)):
            sieve.feed(chunk)
        if needles and os.pread(file.fileno(), 2, 0) == _GZIP:
            file.seek(0)
            with contextlib.suppress(EOFError, OSError, zlib.error), gzip.open(file) as unpacked:
                while chunk := unpacked.read1(_CHUNK):
                    sieve.feed(chunk)
    return sieve.seen


def containing(directory: str, needles: Needles) -> list[str]:
    """The regular files beneath a directory that hold any of the needles."""
    found = []
    for path, size in inventory(directory).items() if needles else ():
        with contextlib.suppress(OSError):  # It has gone meanwhile.
            if size and values_in(path, needles):
                found.append(path)
    return sorted(found)


def listing(directory: str) -> list[str]:
    return [entry.path for entry in os.scandir(directory)] if os.path.isdir(directory) else []


def tail(path: str) -> str:
    """The end of a log, or nothing if there is none."""
    with contextlib.suppress(OSError), open(path, "rb") as log:
        log.seek(max(0, os.fstat(log.fileno()).st_size - LOG_TAIL))
        return log.read(LOG_TAIL).decode(errors="replace")
    return ""
