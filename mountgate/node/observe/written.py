"""Search every file that has been written in a node. This runs in its init."""

import contextlib
import os
import stat
from collections.abc import Iterator

from mountgate.node.kernel import mountinfo
from mountgate.node.observe import dead_mounts, files, tree
from mountgate.node.sandbox import rootfs
from mountgate.node.secrets.needles import Needles


def _files() -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the path in the node of each entry, and the entry where it can be read.

    What the host lends is left out, by looking only at the overlays' upper layers.
    """
    table = mountinfo.read()
    points = {mount.path for mount in table}
    places = rootfs.upper_layers() | {path: path for path in _writable(table)}
    for shown, top in places.items():
        for entry in tree.walk(top, leaves_out=lambda e: e.path in points, past_dead_mounts=True):
            yield shown + entry.path.removeprefix(top), entry


def _writable(table: mountinfo.MountTable) -> list[str]:
    return [m.path for m in table if m.fstype in mountinfo.IN_MEMORY and not m.read_only]


def assert_all_in_sight() -> None:
    """Fail if a dead mount covers a filesystem, so that `holding` has not searched that."""
    for path in _writable(mountinfo.read()):
        dead_mounts.assert_alive(path)


def holding(
    needles: Needles, since: int = 0, unless: Needles | None = None
) -> dict[str, set[bytes]]:
    """Return the values that are in each file's name or content, by the file's path.

    Only files that have changed `since` a time in nanoseconds count, and none that holds `unless`.
    """
    found = {}
    for shown, entry in _files():
        with contextlib.suppress(OSError):  # It has gone meanwhile.
            if (status := entry.stat(follow_symlinks=False)).st_ctime_ns < since:
                continue
            values = needles.found_in(os.fsencode(entry.name))
            if stat.S_ISREG(status.st_mode) and status.st_size:
                values |= files.values_in(entry.path, needles)
                if values and unless and files.values_in(entry.path, unless):
                    continue
            if values:
                found[shown] = values
    return dict(sorted(found.items()))
