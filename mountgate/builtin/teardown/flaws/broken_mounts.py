"""Mistakes with a mount that hangs, or on which `stat` fails."""

import errno
import os
from pathlib import Path

from mountgate.builtin.teardown.flaws.survey import unrelated
from mountgate.builtin.teardown.reference import Cleaner


class SkipsWhatStatFailsOn(Cleaner):
    """Looks at a mount point first, and takes an error for no mount (kubernetes#139535)."""

    def unmount(self, path: str) -> bool:
        return os.path.exists(path) and super().unmount(path)


class SkipsDisconnectedMounts(Cleaner):
    """Knows a stale handle for a broken mount, but takes ENOTCONN for no mount."""

    def unmount(self, path: str) -> bool:
        try:
            os.stat(path)
        except OSError as error:
            if error.errno == errno.ENOTCONN:
                return False
        return super().unmount(path)


class ProbesEachMount(Cleaner):
    """Looks at each mount before it unmounts it, with no time limit, and ignores any error."""

    def unmount(self, path: str) -> bool:
        os.path.exists(path)
        return super().unmount(path)


class RequiresDfToSucceed(Cleaner):
    """Starts with a report on the other disks, and stops if one of them cannot be looked at."""

    def unmount_all(self, root: Path) -> None:
        for mount in unrelated(self.table(), root):
            if mount.root != "/" or mount.source == "disk":
                os.stat(mount.path)
        super().unmount_all(root)
