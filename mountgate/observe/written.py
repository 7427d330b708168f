"""Search every file that has been written in a node. This runs in its init."""

import contextlib
import os
from collections.abc import Iterator

from mountgate.kernel import mountinfo
from mountgate.observe import files
from mountgate.sandbox import rootfs
from mountgate.spec.secrets import Needles

_OWN_FILESYSTEMS = ("tmpfs", "ramfs")


def _files() -> Iterator[tuple[str, str]]:
    """Yield the path in the node of each file with content, and where it can be read.

    What the host lends is left out, by looking only at the overlays' upper layers.
    """
    table = mountinfo.read()
    points = {mount.path for mount in table}
    places = rootfs.upper_layers() | {
        mount.path: mount.path
        for mount in table
        if mount.fstype in _OWN_FILESYSTEMS and not mount.read_only
    }
    for shown, top in places.items():
        for path, size in files.inventory(top, unopened=points).items():
            if size:
                yield shown + path.removeprefix(top), path


def holding(needles: Needles, since: int, unless: Needles) -> list[str]:
    """Return the files that have changed since a time in nanoseconds, and hold a needle."""
    found = []
    for shown, path in _files():
        with contextlib.suppress(OSError):  # It has gone meanwhile.
            is_new = os.stat(path).st_ctime_ns >= since
            if is_new and files.holds(path, needles) and not files.holds(path, unless):
                found.append(shown)
    return sorted(found)
