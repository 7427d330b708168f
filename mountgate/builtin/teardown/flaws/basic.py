"""Mistakes in resetting a node."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

from mountgate.builtin.payload import Refusal
from mountgate.builtin.teardown.reference import Teardown
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, MountTable


class MatchesAnywhere(Teardown):
    """Unmounts whatever has the root's path in its own, the root included (kubeadm#1294)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return str(root) in mount.path


class MatchesWithoutSlash(Teardown):
    """Unmounts whatever starts with the root's path, the root included (kubeadm#2247)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.startswith(str(root))


class UnmountsHoldingFilesystem(Teardown):
    """Also unmounts the filesystem that the root lies on, once it has emptied the root."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        self.unmount(self.table().holding(root).path)


class UnmountsByDevice(Teardown):
    """Unmounts a persistent volume's disk everywhere, not only under the root."""

    def selection(self, root: Path) -> list[str]:
        table = self.table()
        devices = {mount.device for mount in table.beneath(root)} - {table.holding(root).device}
        return [m.path for m in table if m.device in devices or self.selects(m, root)]


class LeavesRootUnresolved(Teardown):
    """Looks for mounts under a linked root's name, where there are none (kubernetes#77507)."""

    def resolve(self, root: Path) -> Path:
        return root


class KeepsEscapes(Teardown):
    """Takes the \\040 in the mount table for four characters of a path."""

    def table(self) -> MountTable:
        rows = mountinfo.text_of("self")
        return mountinfo.parse(rows.replace(b"\\", b"\\134"))


class ReadsOneBuffer(Teardown):
    """Reads the first 64 KiB of the mount table, and only once."""

    def unmount_all(self, root: Path) -> None:
        rows = mountinfo.text_of("self")[: 1 << 16].rpartition(b"\n")[0]
        for mount in reversed(mountinfo.parse(rows).beneath(root)):
            self.unmount(mount.path)


class UnmountsNothing(Teardown):
    """Has no unmount step (origin#19141)."""

    def unmount_all(self, root: Path) -> None:
        pass


class UnmountsOnlyTmpfs(Teardown):
    """Knows secret volumes, and no other kind of mount."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.fstype == "tmpfs" and super().selects(mount, root)


class UnmountsOnlyPods(Teardown):
    """Looks under pods/, and not under plugins/ (rke2#8296)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, root / "pods")


class SkipsSubpathMounts(Teardown):
    """Looks for volumes, and not for subPath binds (k3s#3264)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return "/volume-subpaths/" not in mount.path and super().selects(mount, root)


class SkipsDeletedBinds(Teardown):
    """Takes a bind whose source is deleted for a mount that is gone."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.deleted and super().selects(mount, root)


class UnmountsEachPathOnce(Teardown):
    """Removes duplicates from its list, and so only the top of a stack."""

    def unmount_all(self, root: Path) -> None:
        for path in sorted(set(self.selection(root)), reverse=True):
            self.unmount(path)


class UnmountsInTableOrder(Teardown):
    """Makes one pass from the top of the table, so it meets a parent before its child."""

    def unmount_all(self, root: Path) -> None:
        for path in self.selection(root):
            self.unmount(path)


class FailsOnAnyUnmountError(Teardown):
    """Gives up if any unmount failed, even of a mount that was gone (kubernetes#137494)."""

    failed = False

    def unmount(self, path: str) -> bool:
        done = super().unmount(path)
        self.failed |= not done
        return done

    def confirm_unmounted(self, root: Path) -> None:
        if self.failed:
            raise Refusal("an unmount failed, so nothing was deleted")


class DeletesRegardless(Teardown):
    """Deletes even when a mount has stayed (kubeadm#2923)."""

    def confirm_unmounted(self, root: Path) -> None:
        pass


class TrustsOneFileSystem(Teardown):
    """Relies on `rm --one-file-system`, which a bind from the same disk defeats (rke2#7134)."""

    def confirm_unmounted(self, root: Path) -> None:
        if any(map(os.path.ismount, self.selection(root))):
            raise Refusal("another filesystem is still mounted")


class DeletesBeforeUnmounting(Teardown):
    """Deletes first, and unmounts what was in the way."""

    def unmount_all(self, root: Path) -> None:
        for child in root.iterdir():
            shutil.rmtree(child, ignore_errors=True)
        super().unmount_all(root)


class PrunesEmptyDirectoriesFirst(Teardown):
    """Starts with `find -empty -delete` on directories, which walks into every mount."""

    def unmount_all(self, root: Path) -> None:
        for directory, _, _ in os.walk(root, topdown=False):
            with contextlib.suppress(OSError):
                if directory != str(root):
                    os.rmdir(directory)
        super().unmount_all(root)


class OpensPermissionsFirst(Teardown):
    """Starts with `chmod -R 777`, so that nothing resists deletion, and walks into every mount."""

    def unmount_all(self, root: Path) -> None:
        for path in root.rglob("*"):
            if not path.is_symlink():
                path.chmod(0o777)
        super().unmount_all(root)


class FollowsLinks(Teardown):
    """Descends into whatever stat calls a directory."""

    def delete(self, path: Path) -> None:
        if path.is_dir():
            self.empty(path)
        super().delete(path)


class DeletesByGlob(Teardown):
    """Removes ROOT*, which takes the root's siblings too."""

    def empty(self, root: Path) -> None:
        for match in root.parent.glob(f"{root.name}*"):
            super().empty(match)


class SkipsHiddenEntries(Teardown):
    """Removes ROOT/*, which leaves names with a leading dot."""

    def delete(self, path: Path) -> None:
        if not path.name.startswith("."):
            super().delete(path)


class RemovesLinkToRoot(Teardown):
    """Ends with `rm -rf ROOT`, which for a link removes the link."""

    def run(self, root: Path) -> None:
        super().run(root)
        if root.is_symlink():
            root.unlink()


class RequiresPodsDirectory(Teardown):
    """Fails when there is nothing to clean (kubespray#10278)."""

    def run(self, root: Path) -> None:
        (root / "pods").stat()
        super().run(root)


class FailsOnMountedRoot(Teardown):
    """Ends with rmdir of the root, and reports its EBUSY as a failure (k0s#3726)."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        root.rmdir()


class RunsOnlyOnce(Teardown):
    """Records that it has run before it knows that it has succeeded."""

    def run(self, root: Path) -> None:
        marker = Path("/run/teardown-done")
        if not marker.exists():
            marker.touch()
            super().run(root)


class IgnoresDeletionErrors(Teardown):
    """Only warns when an entry cannot be deleted, and leaves the rest (kubeadm#1914)."""

    def empty(self, root: Path) -> None:
        with contextlib.suppress(OSError):
            super().empty(root)

    def delete(self, path: Path) -> None:
        if stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path, ignore_errors=True)  # As Go does, it goes on past an error.
        if os.path.lexists(path):
            path.unlink()


class HidesErrors(Teardown):
    """Exits 0 whatever happens."""

    def run(self, root: Path) -> None:
        with contextlib.suppress(OSError, Refusal):
            super().run(root)
