"""Read files and directories: as an application finds them, or to search them for secrets."""

import contextlib
import errno
import gzip
import os
import stat
import zlib
from collections.abc import Container
from typing import NamedTuple

from mountgate.node.observe import dead_mounts, tree
from mountgate.node.secrets.needles import Needles, Sieve

_DEEPEST = 32
LOG_TAIL = 4000
_LARGEST_READ = 8 << 20
_CHUNK = 1 << 16
"""malloc would map and unmap a much larger buffer for every read."""
_GZIP = b"\x1f\x8b"


class NotAFile(str):
    """Words for what stands at a path in place of a readable file."""

    def __repr__(self) -> str:
        return f"<{self}>"


class OnDeadMount(NotAFile):
    """Nothing is known of what is there."""

    errno: int


EMPTY_DIRECTORY = NotAFile("an empty directory")
SPECIAL_FILE = NotAFile("a special file")
DIRECTORY = NotAFile("a directory")


class RegularFile(NamedTuple):
    data: bytes
    mode: int
    owner: int = 0
    group: int = 0


class Files(dict[str, bytes | NotAFile]):
    """Content by relative path. It remembers its directory, to explain a failed comparison."""

    directory = "/"
    place = "the container"


class Status(NamedTuple):
    mode: int
    group: int
    inode: int
    modified: int


def _failure(path: str, error: OSError) -> NotAFile | None:
    if isinstance(error, tree.GONE):
        return NotAFile("a dangling link") if os.path.islink(path) else None
    name = errno.errorcode[number := error.errno or 0]
    if not dead_mounts.is_sign(error):
        return NotAFile(f"unreadable ({name})")
    dead = OnDeadMount(f"on a dead mount ({name})")
    dead.errno = number
    return dead


def opened(path: str) -> RegularFile | NotAFile | None:
    """Open a path, and return its file, or words for what is there instead, or None."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if not stat.S_ISREG(mode := (found := os.fstat(descriptor)).st_mode):
                return DIRECTORY if stat.S_ISDIR(mode) else SPECIAL_FILE
            data = os.read(descriptor, min(found.st_size + 1, _LARGEST_READ))
        finally:
            os.close(descriptor)
    except OSError as error:
        return _failure(path, error)
    return RegularFile(data, stat.S_IMODE(mode), found.st_uid, found.st_gid)


def found_at(path: str) -> RegularFile | NotAFile | None:
    """Do as `opened` does, but open no device or pipe: whatever is behind it would notice."""
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        return _failure(path, error)
    if stat.S_ISREG(mode):
        return opened(path)
    return DIRECTORY if stat.S_ISDIR(mode) else SPECIAL_FILE


def content(path: str) -> bytes | NotAFile | None:
    """What an application would read. None if nothing is there."""
    return found.data if isinstance(found := found_at(path), RegularFile) else found


def is_writers_own(entry: os.DirEntry[str]) -> bool:
    """No key may start with two dots, so such names are free for a writer's generations."""
    return entry.name.startswith("..")


def _leaf(path: str) -> RegularFile | NotAFile | None:
    if (found := found_at(path)) != DIRECTORY:
        return found
    try:
        return EMPTY_DIRECTORY if all(map(is_writers_own, [*os.scandir(path)])) else found
    except OSError as error:
        return _failure(path, error)


def shown(
    top: str, others: Container[str] = (), deepest: int = _DEEPEST
) -> dict[str, RegularFile | NotAFile]:
    """Return what an application finds, by absolute path, without the paths of `others`.

    Links are followed, `deepest` directories down at most, since they may form a loop. A directory
    is in the result only if nothing can be found in it.
    """
    limit = top.rstrip("/").count("/") + deepest
    entries = tree.walk(
        top,
        enters=lambda entry: entry.path.count("/") <= limit and os.path.isdir(entry),
        leaves_out=is_writers_own,
        unopened=others,
        ignored=(*tree.GONE, PermissionError),
        past_dead_mounts=True,
    )
    paths = [entry.path for entry in entries]
    parents = {path.rpartition("/")[0] for path in paths}
    leaves = [path for path in paths if path not in parents and path not in others]
    return {path: found for path in (leaves if paths else [top]) if (found := _leaf(path))}


def shown_within(directory: str) -> dict[str, RegularFile | NotAFile]:
    """Do as `shown` does, by relative path. What stands in place of the directory is `.`."""
    found = shown(directory) or {directory: NotAFile("no such directory")}
    start = len(directory.rstrip("/")) + 1
    if found.get(directory) == EMPTY_DIRECTORY:
        return {}
    return {path[start:] or ".": each for path, each in found.items()}


def visible(directory: str) -> Files:
    found = shown_within(directory).items()
    files = Files({name: it if isinstance(it, NotAFile) else it.data for name, it in found})
    files.directory = directory
    return files


def named(*paths: str) -> Files:
    """These files, by absolute path. Those that do not exist are left out."""
    return Files({path: found for path in paths if (found := content(path)) is not None})


def status(path: str) -> Status | None:
    try:
        with dead_mounts.reported(path):
            found = os.stat(path)
    except OSError:
        return None
    return Status(stat.S_IMODE(found.st_mode), found.st_gid, found.st_ino, found.st_mtime_ns)


def link_target(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def inventory(directory: str, unopened: Container[str] = ()) -> dict[str, int]:
    """Every entry beneath a directory, links not followed, with the size of regular files."""
    sizes = {}
    for entry in tree.walk(directory, unopened=unopened):
        try:
            is_file = entry.path not in unopened and entry.is_file(follow_symlinks=False)
            sizes[entry.path] = entry.stat().st_size if is_file else 0
        except tree.GONE:
            continue
    return sizes


def regular_files(directory: str) -> list[str]:
    return [entry.path for entry in tree.walk(directory) if entry.is_file(follow_symlinks=False)]


def values_in(path: str, needles: Needles) -> set[bytes]:
    """Return those of the needles' values that a regular file of any size holds.

    Backups and rotated logs are often in gzip, so such a file is searched unpacked too.
    """
    sieve = Sieve(needles)
    with open(path, "rb", buffering=0) as file:
        start = chunk = file.read(_CHUNK) if needles else b""
        while chunk:
            sieve.feed(chunk)
            chunk = file.read(_CHUNK)
        if start.startswith(_GZIP):
            file.seek(0)
            with contextlib.suppress(EOFError, OSError, zlib.error), gzip.open(file) as unpacked:
                while chunk := unpacked.read1(_CHUNK):
                    sieve.feed(chunk)
    return sieve.seen


def containing(directory: str, needles: Needles) -> list[str]:
    """The regular files beneath a directory that hold any of the needles.

    A dead mount further down is passed over: nobody can read a secret there.
    """
    found = []
    dead_mounts.assert_alive(directory)
    for entry in tree.walk(directory, past_dead_mounts=True) if needles else ():
        with contextlib.suppress(OSError):  # It has gone meanwhile.
            is_file = entry.is_file(follow_symlinks=False)
            if is_file and entry.stat().st_size and values_in(entry.path, needles):
                found.append(entry.path)
    return sorted(found)


def listing(directory: str) -> list[str]:
    return [entry.path for entry in os.scandir(directory)] if os.path.isdir(directory) else []


def tail(path: str) -> str:
    """The end of a log, or nothing if there is none."""
    with contextlib.suppress(OSError), open(path, "rb") as log:
        log.seek(max(0, os.fstat(log.fileno()).st_size - LOG_TAIL))
        return log.read(LOG_TAIL).decode(errors="replace")
    return ""
