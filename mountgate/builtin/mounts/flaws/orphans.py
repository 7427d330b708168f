"""Mistakes in removing an orphan that show only on an awkward one."""

import os
import shutil
from pathlib import Path

from mountgate.builtin.mounts.lifecycle import Lifecycle
from mountgate.builtin.payload import Refusal
from mountgate.builtin.teardown.reference import Teardown
from mountgate.node.kernel import mountinfo


class SticksOnVolumeData(Lifecycle):
    """Only uses rmdir in a CSI volume's directory, which has vol_data.json (kubernetes#105536)."""

    def remove_pod_directory(self, directory: Path) -> None:
        for volume in directory.glob("volumes/kubernetes.io~csi/*"):
            if not mountinfo.read().beneath(directory.resolve()):
                for parent, _, _ in os.walk(volume, topdown=False):
                    os.rmdir(parent)
        super().remove_pod_directory(directory)


class GivesUpWhenStatFails(Lifecycle):
    """Leaves an orphan for good if stat fails on one of its mounts (kubernetes#139535)."""

    def remove_pod_directory(self, directory: Path) -> None:
        paths = [mount.path for mount in mountinfo.read().beneath(directory.resolve())]
        for path in paths:
            if not any(mountinfo.is_beneath(path, outer) for outer in paths):
                os.stat(path)
        super().remove_pod_directory(directory)


class FollowsDeviceLinks(Lifecycle):
    """Wipes the files of an orphan before it deletes them, and so a raw volume behind its link."""

    def remove_pod_directory(self, directory: Path) -> None:
        for link in directory.glob("volumeDevices/*/*"):
            link.write_bytes(b"")
        super().remove_pod_directory(directory)


class UnmountsOrphansOnce(Lifecycle):
    """Unmounts each path of an orphan once, and deletes through what was stacked beneath."""

    def remove_pod_directory(self, directory: Path) -> None:
        paths = {mount.path for mount in mountinfo.read().beneath(directory.resolve())}
        if all(Teardown().unmount(path) for path in sorted(paths, reverse=True)):
            shutil.rmtree(directory)


class DetachesOrphansWhileShared(Lifecycle):
    """Unmounts the copy of a submount while it is still shared, and the original with it."""

    def remove_pod_directory(self, directory: Path) -> None:
        Teardown().unmount_all(directory.resolve())
        super().remove_pod_directory(directory)


class GivesUpOnManyOrphans(Lifecycle):
    """Removes no pod at all while it finds more than a hundred, which it takes for a fault."""

    def remove_pods(self, uids: list[str]) -> None:
        if len(uids) <= 100:
            super().remove_pods(uids)


class RefusesEmptySource(Lifecycle):
    """Cannot parse a mount table in which any row has an empty source, and so removes no pod."""

    def remove_pod_directory(self, directory: Path) -> None:
        if not all(mount.source for mount in mountinfo.read()):
            raise Refusal("a row of the mount table has too few fields")
        super().remove_pod_directory(directory)


class SplitsTableOnUnicodeSpace(Lifecycle):
    """Cannot parse a mount table in which a path has a no-break space, and so removes no pod."""

    def remove_pod_directory(self, directory: Path) -> None:
        if any("\N{NO-BREAK SPACE}" in mount.path for mount in mountinfo.read()):
            raise Refusal("a row of the mount table has too many fields")
        super().remove_pod_directory(directory)


class LeavesNestedMounts(Lifecycle):
    """Unmounts only an NFS volume's own path, which fails with a mount inside it or above it."""

    def remove_pod_directory(self, directory: Path) -> None:
        plugin = directory.resolve() / "volumes/kubernetes.io~nfs"
        for mount in mountinfo.read().beneath(plugin.parent):
            if (path := Path(mount.path)).is_relative_to(plugin) and path.parent != plugin:
                raise Refusal(f"{path} is still mounted")
        super().remove_pod_directory(directory)
