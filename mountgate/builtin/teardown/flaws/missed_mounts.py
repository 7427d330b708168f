"""Teardowns that overlook some of the mounts beneath the kubelet root."""

import os
import re
from pathlib import Path

from mountgate.builtin.teardown.flaws.survey import outer_type
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel.mountinfo import Mount, is_within
from mountgate.node.sandbox.layout import KUBELET_ROOT


class UnmountsOnlyTmpfs(Cleaner):
    """Unmounts tmpfs mounts, such as secret volumes, and no other kind."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.fstype == "tmpfs" and super().selects(mount, root)


class UnmountsOnlyPods(Cleaner):
    """Unmounts what is under pods/, and not what is under plugins/ (rke2#8296)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, root / "pods")


class SkipsSubpathMounts(Cleaner):
    """Unmounts volumes, but not the bind mounts made for subPaths (k3s#3264)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return "/volume-subpaths/" not in mount.path and super().selects(mount, root)


class SkipsDeletedBinds(Cleaner):
    """Skips a bind mount whose source has been deleted, although it is still mounted."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.deleted and super().selects(mount, root)


class UnmountsDefaultRoot(Cleaner):
    """Deletes the kubelet root that it is given, but unmounts under the default one (k3s#8740)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, Path(KUBELET_ROOT).resolve())


class TakesPrefixForParent(Cleaner):
    """Skips /a/bc if /a/b is mounted too, as if the one were inside the other."""

    def unmount_all(self, root: Path) -> None:
        paths = self.selection(root)
        self.left_out = {b for a in paths for b in paths if b.startswith(a) and not is_within(b, a)}
        super().unmount_all(root)

    def unmount(self, path: str) -> bool:
        return path not in self.left_out and super().unmount(path)


class SkipsRawBlockVolumes(Cleaner):
    """Does not know volumeDevices/, where a pod's raw block volumes are bound."""

    def selects(self, mount: Mount, root: Path) -> bool:
        is_raw = "/volumeDevices/kubernetes.io~" in mount.path
        return not is_raw and super().selects(mount, root)


class TakesFirstRowForRoot(Cleaner):
    """Skips the first mount if it is from the kubelet root's disk, as if it were the root."""

    dropped: int | None = None

    def unmount_all(self, root: Path) -> None:
        table = self.table()
        rows = table.beneath(root)
        if len(rows) > 1 and rows[0].device == table.holding(root).device:
            self.dropped = rows[0].id
        super().unmount_all(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.id != self.dropped and super().selects(mount, root)


class SkipsStagingMounts(Cleaner):
    """Leaves what is staged under plugins/ to the CSI driver."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.path.startswith(f"{root}/plugins/") and super().selects(mount, root)


class SparesStagingInUse(Cleaner):
    """Skips a staged volume while a pod mounts it too, and does not return to it afterwards."""

    in_pods: frozenset[tuple[str, str]] = frozenset()

    def unmount_all(self, root: Path) -> None:
        self.in_pods = frozenset(mount.origin for mount in self.table().beneath(root / "pods"))
        super().unmount_all(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        is_in_use = mount.path.startswith(f"{root}/plugins/") and mount.origin in self.in_pods
        return not is_in_use and super().selects(mount, root)


class ExpectsSubpathDirectories(Cleaner):
    """Unmounts a subPath only if it is a directory, and leaves those that are files."""

    def unmount(self, path: str) -> bool:
        is_file = "/volume-subpaths/" in path and not os.path.isdir(path)
        return not is_file and super().unmount(path)


class KnowsFewPlugins(Cleaner):
    """Unmounts CSI, secret, projected and emptyDir volumes, but not NFS or iSCSI ones."""

    def selects(self, mount: Mount, root: Path) -> bool:
        is_unknown = re.search(r"kubernetes\.io~(?!csi|secret|projected|empty-dir)", mount.path)
        return not is_unknown and super().selects(mount, root)


class LimitsDepth(Cleaner):
    """Looks for mounts only eight directories deep, which is as deep as the kubelet mounts."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.removeprefix(str(root)).count("/") <= 8 and super().selects(mount, root)


class LooksInKnownDirectories(Cleaner):
    """Looks for mounts under pods/ and plugins/, and nowhere else in the root."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.startswith((f"{root}/pods/", f"{root}/plugins/"))


class SkipsHiddenMounts(Cleaner):
    """Looks for mounts under ROOT/*, which leaves names with a leading dot."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.path.startswith(f"{root}/.") and super().selects(mount, root)


class ComparesDevices(Cleaner):
    """Finds mounts by their device, and so misses a bind mount from the kubelet root's disk."""

    def selection(self, root: Path) -> list[str]:
        table = self.table()
        device = table.holding(root).device
        return [mount.path for mount in table.beneath(root) if mount.device != device]


class SkipsBlockDevices(Cleaner):
    """Skips every mount of a device in /dev, as if it were one of the machine's system disks."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.source.startswith("/dev/") and super().selects(mount, root)


class SkipsReadOnlyMounts(Cleaner):
    """Leaves read-only mounts, since deleting cannot harm them."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.read_only and super().selects(mount, root)


class ExpectsOnePodPerVolume(Cleaner):
    """Unmounts a volume from only one of the pods that use it."""

    forgotten: frozenset[str] = frozenset()

    def unmount_all(self, root: Path) -> None:
        in_pods = self.table().beneath(root / "pods")
        kept = {mount.origin: mount.path for mount in in_pods}.values()
        self.forgotten = frozenset(mount.path for mount in in_pods) - {*kept}
        super().unmount_all(root)

    def unmount(self, path: str) -> bool:
        return path not in self.forgotten and super().unmount(path)


class SkipsMountsInTmpfs(Cleaner):
    """Skips the mounts inside a tmpfs, and expects them to go when the tmpfs is unmounted."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, root) and outer_type(self.table(), mount, root) != "tmpfs"


class SkipsTmpfsInVolumes(Cleaner):
    """Skips a tmpfs that is mounted inside a persistent volume."""

    def selects(self, mount: Mount, root: Path) -> bool:
        if not super().selects(mount, root):
            return False
        return mount.fstype != "tmpfs" or outer_type(self.table(), mount, root) in ("", "tmpfs")


class SkipsRemoteMounts(Cleaner):
    """Lists local filesystems only, as `df -l` does, so that no server can stall it."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return ":/" not in mount.source and super().selects(mount, root)
