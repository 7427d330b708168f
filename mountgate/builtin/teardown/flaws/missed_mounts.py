"""Teardowns that overlook some of the mounts beneath the kubelet root."""

import os
import re
from pathlib import Path

from mountgate.builtin.teardown.flaws.survey import outer_type
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel.mountinfo import Mount, is_within
from mountgate.node.sandbox.layout import KUBELET_ROOT


class UnmountsOnlyTmpfs(Cleaner):
    """Knows secret volumes, and no other kind of mount."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.fstype == "tmpfs" and super().selects(mount, root)


class UnmountsOnlyPods(Cleaner):
    """Looks under pods/, and not under plugins/ (rke2#8296)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, root / "pods")


class SkipsSubpathMounts(Cleaner):
    """Looks for volumes, and not for subPath binds (k3s#3264)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return "/volume-subpaths/" not in mount.path and super().selects(mount, root)


class SkipsDeletedBinds(Cleaner):
    """Takes a bind whose source is deleted for a mount that is gone."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.deleted and super().selects(mount, root)


class UnmountsDefaultRoot(Cleaner):
    """Deletes the root that it is given, but unmounts under the default one (k3s#8740)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, Path(KUBELET_ROOT).resolve())


class TakesPrefixForParent(Cleaner):
    """Leaves out a mount whose path starts with another's, as if it would go with that one."""

    def unmount_all(self, root: Path) -> None:
        paths = self.selection(root)
        self.left_out = {b for a in paths for b in paths if b.startswith(a) and not is_within(b, a)}
        super().unmount_all(root)

    def unmount(self, path: str) -> bool:
        return path not in self.left_out and super().unmount(path)


class SkipsRawBlockVolumes(Cleaner):
    """Does not know volumeDevices/, where a pod's raw block volumes are bound."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return "/volumeDevices/" not in mount.path and super().selects(mount, root)


class TakesFirstRowForRoot(Cleaner):
    """Drops the first row that it finds if that is of the root's disk, as the root's own."""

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
    """Leaves a staged volume that a pod has too, as the kubelet does, and never comes back."""

    in_pods: frozenset[tuple[str, str]] = frozenset()

    def unmount_all(self, root: Path) -> None:
        self.in_pods = frozenset(mount.origin for mount in self.table().beneath(root / "pods"))
        super().unmount_all(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        is_in_use = mount.path.startswith(f"{root}/plugins/") and mount.origin in self.in_pods
        return not is_in_use and super().selects(mount, root)


class ExpectsSubpathDirectories(Cleaner):
    """Unmounts a subPath only if `test -d` holds."""

    def unmount(self, path: str) -> bool:
        is_file = "/volume-subpaths/" in path and not os.path.isdir(path)
        return not is_file and super().unmount(path)


class KnowsFewPlugins(Cleaner):
    """Knows CSI's volumes and the kubelet's own, and not those of NFS or iSCSI."""

    def selects(self, mount: Mount, root: Path) -> bool:
        is_unknown = re.search(r"kubernetes\.io~(?!csi|secret|projected|empty-dir)", mount.path)
        return not is_unknown and super().selects(mount, root)


class LimitsDepth(Cleaner):
    """Looks eight directories deep, which is enough for all that the kubelet mounts."""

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
    """Takes a path for a mount point only if its device is not the root's."""

    def selection(self, root: Path) -> list[str]:
        table = self.table()
        device = table.holding(root).device
        return [mount.path for mount in table.beneath(root) if mount.device != device]


class SkipsBlockDevices(Cleaner):
    """Takes whatever is mounted from /dev for one of the machine's own disks."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.source.startswith("/dev/") and super().selects(mount, root)


class SkipsReadOnlyMounts(Cleaner):
    """Leaves read-only mounts, since deleting cannot harm them."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.read_only and super().selects(mount, root)


class ExpectsOnePodPerVolume(Cleaner):
    """Keeps one pod's path for each volume, in a map by the volume."""

    forgotten: frozenset[str] = frozenset()

    def unmount_all(self, root: Path) -> None:
        in_pods = self.table().beneath(root / "pods")
        kept = {mount.origin: mount.path for mount in in_pods}.values()
        self.forgotten = frozenset(mount.path for mount in in_pods) - {*kept}
        super().unmount_all(root)

    def unmount(self, path: str) -> bool:
        return path not in self.forgotten and super().unmount(path)


class SkipsMountsInTmpfs(Cleaner):
    """Counts on the mounts inside a tmpfs to go with it."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, root) and outer_type(self.table(), mount, root) != "tmpfs"


class SkipsTmpfsInVolumes(Cleaner):
    """Takes a tmpfs inside a persistent volume for the application's own affair."""

    def selects(self, mount: Mount, root: Path) -> bool:
        if not super().selects(mount, root):
            return False
        return mount.fstype != "tmpfs" or outer_type(self.table(), mount, root) in ("", "tmpfs")


class SkipsRemoteMounts(Cleaner):
    """Lists local filesystems only, as `df -l` does, so that no server can stall it."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return ":/" not in mount.source and super().selects(mount, root)
