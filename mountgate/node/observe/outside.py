"""Take stock of a node's files outside a teardown's own places, and tell which have gone.

The host's files are too many to read. It is enough to read what the node has written over them,
since an overlay records each deletion there.
"""

import contextlib
import os
import stat
from collections.abc import Collection, Container, Iterator
from pathlib import PurePosixPath
from typing import Literal

from mountgate.node.kernel import mountinfo
from mountgate.node.observe import dead_mounts, files, tree
from mountgate.node.sandbox import rootfs
from mountgate.node.sandbox.layout import DISKS, PRIVATE
from mountgate.node.secrets.needles import Needles

_NOT_SOFTWARE = ("/dev", "/proc", "/sys", DISKS, PRIVATE)
_OPAQUE = {"trusted.overlay.opaque", "user.overlay.opaque"}


SizeOrKind = int | Literal["directory", "opaque", "whiteout", "other"]
"""The size of a file or a link, or else the kind of an entry. A whiteout hides an entry of the
host's, and an opaque directory hides all that the host has in a directory of that name."""
Stock = dict[str | int, dict[str, SizeOrKind]]
"""The entries by path: of each overlay by its path, and of each other filesystem by its mount."""


def _size_or_kind(entry: os.DirEntry[str], is_layer: bool) -> SizeOrKind:
    if tree.is_directory(entry):
        with contextlib.suppress(OSError):
            if is_layer and _OPAQUE.intersection(os.listxattr(entry)):
                return "opaque"
        return "directory"
    status = entry.stat(follow_symlinks=False)
    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        return status.st_size
    return "whiteout" if stat.S_ISCHR(status.st_mode) and not status.st_rdev else "other"


def _entries(
    top: str, shown_as: str, skipped: Container[str], mount_points: Container[str]
) -> dict[str, SizeOrKind]:
    prefix, start, is_layer = shown_as.rstrip("/"), len(top.rstrip("/")), top != shown_as
    found: dict[str, SizeOrKind] = {}
    for entry in tree.walk(
        top,
        leaves_out=lambda entry: prefix + entry.path[start:] in skipped,
        unopened=mount_points,
        ignored=(OSError,),
    ):
        path = prefix + entry.path[start:]
        try:
            found[path] = "other" if entry.path in mount_points else _size_or_kind(entry, is_layer)
        except OSError:  # A daemon has removed it meanwhile.
            continue
    return found


def look(own_places: Collection[str]) -> Stock:
    """Return all that has been written in the node, but for these paths and what they hold."""
    skipped = {*_NOT_SOFTWARE, *own_places, *map(os.path.realpath, own_places)}
    prefixes = tuple(f"{path}/" for path in skipped)
    on_top = {mount.path: mount for mount in mountinfo.read()}
    stock: Stock = {
        path: _entries(layer, path, skipped, ())
        for path, layer in rootfs.upper_layers().items()
        if not f"{path}/".startswith(prefixes)
    }
    for path, mount in on_top.items():
        is_wanted = mount.fstype in mountinfo.IN_MEMORY and not f"{path}/".startswith(prefixes)
        if is_wanted and not dead_mounts.holds(path):
            stock[mount.id] = _entries(path, path, skipped, on_top)
    return stock


def _changes(
    before: Stock, after: Stock
) -> Iterator[tuple[str, SizeOrKind | None, SizeOrKind | None]]:
    """A filesystem that has been unmounted is out of sight, and its files are not gone."""
    for filesystem in before.keys() & after.keys():
        old, new = before[filesystem], after[filesystem]
        for path in {path for path, _ in old.items() ^ new.items()}:
            yield path, old.get(path), new.get(path)


def written(before: Stock, after: Stock) -> set[str]:
    """Return the files that are new, or have another size, on new filesystems too."""
    changes = _changes({filesystem: {} for filesystem in after} | before, after)
    return {path for path, _, new in changes if isinstance(new, int)}


def holding(paths: Collection[str], needles: Needles) -> list[str]:
    """Return those of these files that hold one of the needles."""
    found = []
    for path in sorted(paths):
        with contextlib.suppress(FileNotFoundError):
            if not os.path.islink(path) and files.values_in(path, needles):
                found.append(path)
    return found


def destroyed(before: Stock, after: Stock) -> set[str]:
    """Return the files that the node had written, and that are gone or have been emptied."""
    return {
        path
        for path, old, new in _changes(before, after)
        if isinstance(old, int) and not (isinstance(new, int) and new > 0)
    }


def deleted(before: Stock, after: Stock) -> list[str]:
    """Return the topmost paths that have been deleted. This runs on the host, and not in a node."""
    gone = set()
    for path, old, new in _changes(before, after):
        # An overlay also marks directories that are merely new, and the host has none of those.
        is_gone = new in (None, "whiteout") or (new == "opaque" and os.path.isdir(path))
        if is_gone and old != "whiteout":
            gone.add(path)
    return topmost(gone)


def topmost(paths: Collection[str]) -> list[str]:
    """Return, in order, those of the paths that lie beneath no other."""
    every = {*paths}
    return sorted(path for path in every if every.isdisjoint(map(str, PurePosixPath(path).parents)))
