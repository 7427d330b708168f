"""Mistakes with a mount that is busy, that hangs, or on which `stat` fails."""

import contextlib
import errno
import os
import shutil
import signal
import time
from pathlib import Path

from mountgate.builtin.payload import OperationError
from mountgate.builtin.teardown.flaws.survey import unrelated
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel import forks


def _is_used(paths: list[str], *places: str) -> bool:
    """Tell whether a process's `cwd`, `fd/*` or `maps`, as far as named, shows one of the paths."""
    seen = ""
    for place in places:
        for entry in Path("/proc").glob(f"[0-9]*/{place}"):
            with contextlib.suppress(OSError):
                seen += os.fsdecode(entry.read_bytes()) if place == "maps" else os.readlink(entry)
    return any(path in seen for path in paths)


class DeletesRegardless(Cleaner):
    """Deletes the kubelet root's contents even when an unmount has failed (kubeadm#2923)."""

    def confirm_unmounted(self, root: Path) -> None:
        pass


class TrustsOneFileSystem(Cleaner):
    """Relies on `rm --one-file-system`, which enters a bind mount of the same disk (rke2#7134)."""

    def confirm_unmounted(self, root: Path) -> None:
        if any(map(os.path.ismount, self.selection(root))):
            raise OperationError("another filesystem is still mounted")


class SparesOneBusyMount(Cleaner):
    """Remembers only the last mount that it could not unmount, and deletes through the others."""

    def confirm_unmounted(self, root: Path) -> None:
        for path in self.selection(root)[:-1]:
            shutil.rmtree(path, ignore_errors=True)
        super().confirm_unmounted(root)


class GuardIgnoresSubpaths(Cleaner):
    """Leaves out subPath mounts when it checks that all is unmounted, and deletes through them."""

    def confirm_unmounted(self, root: Path) -> None:
        if any("/volume-subpaths/" not in path for path in self.selection(root)):
            super().confirm_unmounted(root)


class GuardSplitsOnSpaces(Cleaner):
    """Misses a path with a space when it checks that all is unmounted, and deletes through it."""

    def confirm_unmounted(self, root: Path) -> None:
        left = self.selection(root)
        if {*" ".join(left).split()} & {*left}:
            super().confirm_unmounted(root)


class OverlooksOpenFiles(Cleaner):
    """Does not notice that an open file keeps a mount busy, and deletes through that mount."""

    def confirm_unmounted(self, root: Path) -> None:
        if _is_used(self.selection(root), "cwd", "maps"):
            super().confirm_unmounted(root)


class OverlooksMappedFiles(Cleaner):
    """Does not notice that a mapped file keeps a mount busy, and deletes through that mount."""

    def confirm_unmounted(self, root: Path) -> None:
        if _is_used(self.selection(root), "cwd", "fd/*"):
            super().confirm_unmounted(root)


class OverlooksLoopDevices(Cleaner):
    """Exits 0 if it is left with a mount that no process uses, as when a loop device holds it."""

    def run(self, root: Path) -> None:
        try:
            super().run(root)
        except OperationError:
            left = self.selection(self.resolve(root))
            if all(_is_used([path], "cwd", "fd/*", "maps") for path in left):
                raise


class KillsByFilesystem(Cleaner):
    """Frees a busy mount as `fuser -km` does: it kills every process on that filesystem."""

    def confirm_unmounted(self, root: Path) -> None:
        devices = {os.stat(path).st_dev for path in self.selection(root)}
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with contextlib.suppress(OSError):
                if link.stat().st_dev in devices and int(link.parts[2]) != os.getpid():
                    os.kill(int(link.parts[2]), signal.SIGKILL)
        super().confirm_unmounted(root)


class DefersDeletion(Cleaner):
    """Leaves a background job that will delete later, whatever is mounted by then."""

    def confirm_unmounted(self, root: Path) -> None:
        def later() -> None:
            time.sleep(60)
            self.empty(root)

        if self.selection(root):
            forks.fork(later)
            raise OperationError("it is busy, and will be deleted later")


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
