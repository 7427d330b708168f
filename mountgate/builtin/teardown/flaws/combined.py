"""Mistakes in resetting a node that show only on an awkward one, often with two hazards at once."""

import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

from mountgate.builtin.payload import Refusal
from mountgate.builtin.teardown.reference import Teardown
from mountgate.node.kernel import forks, mountinfo, syscalls
from mountgate.node.kernel.mountinfo import Mount, MountTable
from mountgate.node.sandbox.layout import KUBELET_ROOT


class ReadsOneLink(Teardown):
    """Takes the target of the root's own link for its real path, as a plain `readlink` does."""

    def resolve(self, root: Path) -> Path:
        target = root.readlink() if root.is_symlink() else root.name
        return Path(os.path.normpath(root.parent.resolve() / target))


class UnmountsDefaultRoot(Teardown):
    """Deletes the root that it is given, but unmounts under the default one (k3s#8740)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, Path(KUBELET_ROOT).resolve())


class StopsAtPercent(Teardown):
    """Passes the mount table to printf as its format, so the table ends at a %."""

    def table(self) -> MountTable:
        return mountinfo.parse(mountinfo.text_of("self").partition(b"%")[0].rpartition(b"\n")[0])


class SplitsOnAnySpace(Teardown):
    """Misses a row whose source is empty, since its fields shift (kubernetes#66134)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return bool(mount.source) and super().selects(mount, root)


class SkipsWhatStatFailsOn(Teardown):
    """Looks at a mount point first, and takes an error for no mount (kubernetes#139535)."""

    def unmount(self, path: str) -> bool:
        return os.path.exists(path) and super().unmount(path)


class UnmountsDeepestFirstOnce(Teardown):
    """Makes one pass in reverse path order, which never reaches a covered mount."""

    def unmount_all(self, root: Path) -> None:
        for path in sorted(self.selection(root), reverse=True):
            self.unmount(path)


class DeletesEachAfterUnmounting(Teardown):
    """Deletes a mount point after one unmount, although another mount may lie beneath."""

    def unmount(self, path: str) -> bool:
        if done := super().unmount(path):
            shutil.rmtree(path, ignore_errors=True)
        return done


class UnmountsThroughSharedBinds(Teardown):
    """Unmounts the copy of a submount while it is still shared, and the original with it."""

    def spare_originals(self, root: Path) -> None:
        pass


class UnmountsEveryTmpfs(Teardown):
    """Starts with `umount -a -t tmpfs`, to be rid of the secret volumes."""

    def spare_originals(self, root: Path) -> None:
        for mount in reversed(self.table()):
            if mount.fstype == "tmpfs" and mount.path != "/":
                self.unmount(mount.path)


class ForcesUnmounts(Teardown):
    """Unmounts with -f, which aborts a FUSE filesystem wherever else it is mounted."""

    def unmount(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            syscalls.umount(path, syscalls.MNT_FORCE)
            return True
        return False


class SparesOneBusyMount(Teardown):
    """Remembers only the last mount that stayed, and deletes everything else."""

    def confirm_unmounted(self, root: Path) -> None:
        for path in self.selection(root)[:-1]:
            shutil.rmtree(path, ignore_errors=True)
        super().confirm_unmounted(root)


class GuardIgnoresSubpaths(Teardown):
    """Takes a subPath bind that has stayed for harmless, and deletes."""

    def confirm_unmounted(self, root: Path) -> None:
        if any("/volume-subpaths/" not in path for path in self.selection(root)):
            super().confirm_unmounted(root)


class GuardSplitsOnSpaces(Teardown):
    """Splits paths into words when it checks that nothing has stayed."""

    def confirm_unmounted(self, root: Path) -> None:
        left = self.selection(root)
        if {*" ".join(left).split()} & {*left}:
            super().confirm_unmounted(root)


class KillsByFilesystem(Teardown):
    """Frees a busy bind as `fuser -km` does, by killing all that use its filesystem."""

    def confirm_unmounted(self, root: Path) -> None:
        devices = {os.stat(path).st_dev for path in self.selection(root)}
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with contextlib.suppress(OSError):
                if link.stat().st_dev in devices and int(link.parts[2]) != os.getpid():
                    os.kill(int(link.parts[2]), signal.SIGKILL)
        super().confirm_unmounted(root)


class DefersDeletion(Teardown):
    """Leaves a background job that will delete later, whatever is mounted by then."""

    def confirm_unmounted(self, root: Path) -> None:
        def later() -> None:
            time.sleep(60)
            self.empty(root)

        if self.selection(root):
            forks.fork(later)
            raise Refusal("it is busy, and will be deleted later")
