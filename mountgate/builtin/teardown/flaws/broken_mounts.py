"""Mistakes with a mount that hangs, or on which `stat` fails."""

import errno
import os
from pathlib import Path

from mountgate.builtin.teardown.flaws.survey import unrelated
from mountgate.builtin.teardown.reference import Cleaner


class SkipsWhatStatFailsOn(Cleaner):
    """Does not unmount a mount point on which `stat` fails (kubernetes#139535)."""

    def unmount(self, path: str) -> bool:
        return os.path.exists(path) and super().unmount(path)


class SkipsDisconnectedMounts(Cleaner):
    """Does not unmount a mount that answers ENOTCONN, as FUSE does once its daemon has died."""

    def unmount(self, path: str) -> bool:
        try:
            os.stat(path)
        except OSError as error:
            if error.errno == errno.ENOTCONN:
                return False
        return super().unmount(path)


class ProbesEachMount(Cleaner):
    """Calls `stat` on each mount with no time limit, and so hangs on one that does not answer."""

    def unmount(self, path: str) -> bool:
        os.path.exists(path)
        return super().unmount(path)


class RequiresDfToSucceed(Cleaner):
    """Starts with `df`, and gives up if that fails on an unrelated mount."""

    def unmount_all(self, root: Path) -> None:
        for mount in unrelated(self.table(), root):
            if mount.root != "/" or mount.source == "disk":
                os.stat(mount.path)
        super().unmount_all(root)
