"""Search every file that has been written in a node. This runs in its init."""

import contextlib
import os
import stat
from collections.abc import Iterator

from mountgate.node.kernel import mountinfo
from mountgate.node.observe import files
from mountgate.node.sandbox import rootfs
from mountgate.node.secrets.needles import Needles

_OWN_FILESYSTEMS = ("tmpfs", "ramfs")


def _files() -> Iterator[tuple[str, str]]:
    """Yield the path in the node of each entry, and where it can be read.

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
        for path in files.inventory(top, unopened=points).keys() - points:
            yield shown + path.removeprefix(top), path


def holding(
    needles: Needles, since: int = 0, unless: Needles | None = None
) -> dict[str, set[bytes]]:
    """Return the values that are in each file's name or content, by the file's path.

    Only files that have changed `since` a time in nanoseconds count, and none that holds `unless`.
    """
    found = {}
    for shown, path in _files():
        with contextlib.suppress(OSError):  # It has gone meanwhile.
            if (status := os.lstat(path)).st_ctime_ns < since:
                continue
            values = {*needles.found_in(os.fsencode(os.path.basename(path)))}
            if stat.S_ISREG(status.st_mode) and status.st_size:
                values |= files.values_in(path, needles)
                if values and unless and files.values_in(path, unless):
                    continue
            if values:
                found[shown] = values
    return dict(sorted(found.items()))
