"""Teardowns whose exit status does not tell whether the kubelet root is clean."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

from mountgate.builtin.payload import OperationError
from mountgate.builtin.teardown.reference import Cleaner


class HidesErrors(Cleaner):
    """Exits 0 whatever happens."""

    def run(self, root: Path) -> None:
        with contextlib.suppress(OSError, OperationError):
            super().run(root)


class IgnoresDeletionErrors(Cleaner):
    """Only warns when an entry cannot be deleted, and leaves the rest (kubeadm#1914)."""

    def empty(self, root: Path) -> None:
        with contextlib.suppress(OSError):
            super().empty(root)

    def delete(self, path: Path) -> None:
        if stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path, ignore_errors=True)  # As Go does, it goes on past an error.
        if os.path.lexists(path):
            path.unlink()


class FailsOnAnyUnmountError(Cleaner):
    """Gives up if any unmount failed, even of a mount that was gone (kubernetes#137494)."""

    failed = False

    def unmount(self, path: str) -> bool:
        done = super().unmount(path)
        self.failed |= not done
        return done

    def confirm_unmounted(self, root: Path) -> None:
        if self.failed:
            raise OperationError("an unmount failed, so nothing was deleted")


class FailsOnMountedRoot(Cleaner):
    """Ends with rmdir of the kubelet root, and fails if that is a mount point (k0s#3726)."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        root.rmdir()


class RequiresPodsDirectory(Cleaner):
    """Fails when there is nothing to clean (kubespray#10278)."""

    def run(self, root: Path) -> None:
        (root / "pods").stat()
        super().run(root)


class RunsOnlyOnce(Cleaner):
    """Records that it has run even if it then fails, so a second run does nothing."""

    def run(self, root: Path) -> None:
        marker = Path("/run/teardown-done")
        if not marker.exists():
            marker.touch()
            super().run(root)
