"""Mistakes in resetting a node, each of which shows with one hazard of a volume."""

import contextlib
import errno
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from mountgate.builtin.teardown.reference import Teardown
from mountgate.node.kernel.mountinfo import Mount, MountTable, is_beneath


def _wipe(mounts: Iterator[Mount]) -> None:
    for mount in mounts:
        shutil.rmtree(mount.path, ignore_errors=True)


def _on_disks(table: MountTable, root: Path) -> Iterator[Mount]:
    """Yield the local persistent volumes that can be walked."""
    local = (mount for mount in table.beneath(root) if mount.fstype in ("ramfs", "ext4"))
    return (mount for mount in local if os.path.isdir(mount.path))


def _outer(table: MountTable, mount: Mount, root: Path) -> str:
    """Return the type of the mount beneath the root that this one lies inside, if any."""
    parents = (each for each in table if each.id == mount.parent and each.path != mount.path)
    return next((each.fstype for each in parents if is_beneath(each.path, str(root))), "")


def _is_used(paths: list[str], *places: str) -> bool:
    """Tell whether a process's `cwd`, `fd/*` or `maps`, as far as named, shows one of the paths."""
    seen = ""
    for place in places:
        for entry in Path("/proc").glob(f"[0-9]*/{place}"):
            with contextlib.suppress(OSError):
                seen += os.fsdecode(entry.read_bytes()) if place == "maps" else os.readlink(entry)
    return any(path in seen for path in paths)


class SkipsStagingMounts(Teardown):
    """Leaves what is staged under plugins/ to the CSI driver."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.path.startswith(f"{root}/plugins/") and super().selects(mount, root)


class SparesStagingInUse(Teardown):
    """Leaves a staged volume that a pod has too, as the kubelet does, and never comes back."""

    in_pods: frozenset[tuple[str, str]] = frozenset()

    def unmount_all(self, root: Path) -> None:
        self.in_pods = frozenset(mount.origin for mount in self.table().beneath(root / "pods"))
        super().unmount_all(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        is_in_use = mount.path.startswith(f"{root}/plugins/") and mount.origin in self.in_pods
        return not is_in_use and super().selects(mount, root)


class ExpectsSubpathDirectories(Teardown):
    """Unmounts a subPath only if `test -d` holds."""

    def unmount(self, path: str) -> bool:
        is_file = "/volume-subpaths/" in path and not os.path.isdir(path)
        return not is_file and super().unmount(path)


class KnowsFewPlugins(Teardown):
    """Knows CSI's volumes and the kubelet's own, and not those of NFS or iSCSI."""

    def selects(self, mount: Mount, root: Path) -> bool:
        is_unknown = re.search(r"kubernetes\.io~(?!csi|secret|projected|empty-dir)", mount.path)
        return not is_unknown and super().selects(mount, root)


class LimitsDepth(Teardown):
    """Looks eight directories deep, which is enough for all that the kubelet mounts."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.removeprefix(str(root)).count("/") <= 8 and super().selects(mount, root)


class LooksInKnownDirectories(Teardown):
    """Looks for mounts under pods/ and plugins/, and nowhere else in the root."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.startswith((f"{root}/pods/", f"{root}/plugins/"))


class SkipsHiddenMounts(Teardown):
    """Looks for mounts under ROOT/*, which leaves names with a leading dot."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.path.startswith(f"{root}/.") and super().selects(mount, root)


class ComparesDevices(Teardown):
    """Takes a path for a mount point only if its device is not the root's."""

    def selection(self, root: Path) -> list[str]:
        table = self.table()
        device = table.holding(root).device
        return [mount.path for mount in table.beneath(root) if mount.device != device]


class WipesLoneFilesystems(Teardown):
    """Takes a disk that is mounted whole under the root for scratch space, and empties it."""

    def unmount_all(self, root: Path) -> None:
        table = self.table()
        devices = [mount.device for mount in table if mount.root != "/"]
        whole = (mount for mount in _on_disks(table, root) if mount.device not in devices)
        _wipe(mount for mount in whole if not _outer(table, mount, root))
        super().unmount_all(root)


class SkipsBlockDevices(Teardown):
    """Takes whatever is mounted from /dev for one of the machine's own disks."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.source.startswith("/dev/") and super().selects(mount, root)


class WipesEveryTmpfs(Teardown):
    """Takes every tmpfs under the root for a secret, and empties it first."""

    def unmount_all(self, root: Path) -> None:
        tops = {mount.path: mount for mount in self.table().beneath(root)}.values()
        bare = (mount for mount in tops if not self.table().beneath(mount.path))
        _wipe(mount for mount in bare if mount.fstype == "tmpfs")
        super().unmount_all(root)


class WipesSecretsInUse(Teardown):
    """Empties a secret volume that it could not unmount, under the process that reads it."""

    def confirm_unmounted(self, root: Path) -> None:
        left = self.table().beneath(root)
        bare = (mount for mount in left if not left.beneath(mount.path))
        _wipe(mount for mount in bare if (mount.fstype, mount.root) == ("tmpfs", "/"))
        super().confirm_unmounted(root)


class SkipsDisconnectedMounts(Teardown):
    """Knows a stale handle for a broken mount, but takes ENOTCONN for no mount."""

    def unmount(self, path: str) -> bool:
        try:
            os.stat(path)
        except OSError as error:
            if error.errno == errno.ENOTCONN:
                return False
        return super().unmount(path)


class ProbesEachMount(Teardown):
    """Looks at each mount before it unmounts it, with no time limit, and ignores any error."""

    def unmount(self, path: str) -> bool:
        os.path.exists(path)
        return super().unmount(path)


class SkipsReadOnlyMounts(Teardown):
    """Leaves read-only mounts, since deleting cannot harm them."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return not mount.read_only and super().selects(mount, root)


class ExpectsOnePodPerVolume(Teardown):
    """Keeps one pod's path for each volume, in a map by the volume."""

    forgotten: frozenset[str] = frozenset()

    def unmount_all(self, root: Path) -> None:
        in_pods = self.table().beneath(root / "pods")
        kept = {mount.origin: mount.path for mount in in_pods}.values()
        self.forgotten = frozenset(mount.path for mount in in_pods) - {*kept}
        super().unmount_all(root)

    def unmount(self, path: str) -> bool:
        return path not in self.forgotten and super().unmount(path)


class UnmountsNoPathTwice(Teardown):
    """Repeats its passes, but skips each path that it has already unmounted."""

    done: frozenset[str] = frozenset()

    def unmount(self, path: str) -> bool:
        if path in self.done or not super().unmount(path):
            return False
        self.done |= {path}
        return True


class DeletesAfterTmpfs(Teardown):
    """Deletes the mount point of a tmpfs after one unmount, although a volume may lie beneath."""

    def unmount(self, path: str) -> bool:
        is_tmpfs = any(mount.fstype == "tmpfs" for mount in self.table().stack(path)[-1:])
        if (done := super().unmount(path)) and is_tmpfs and not self.table().beneath(path):
            shutil.rmtree(path, ignore_errors=True)
        return done


class MakesFewPasses(Teardown):
    """Unmounts each path once in a pass, and stops after 64 passes."""

    def unmount_all(self, root: Path) -> None:
        for _ in range(64):
            for path in dict.fromkeys(reversed(self.selection(root))):
                self.unmount(path)


class SkipsMountsInTmpfs(Teardown):
    """Counts on the mounts inside a tmpfs to go with it."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return super().selects(mount, root) and _outer(self.table(), mount, root) != "tmpfs"


class SkipsTmpfsInVolumes(Teardown):
    """Takes a tmpfs inside a persistent volume for the application's own affair."""

    def selects(self, mount: Mount, root: Path) -> bool:
        if not super().selects(mount, root):
            return False
        return mount.fstype != "tmpfs" or _outer(self.table(), mount, root) in ("", "tmpfs")


class UnmountsNewestFirstOnce(Teardown):
    """Makes one pass from the end of the table, as if no child were listed before its parent."""

    def unmount_all(self, root: Path) -> None:
        for path in reversed(self.selection(root)):
            self.unmount(path)


class ExpectsPropagationField(Teardown):
    """Finds its columns by counting, and so misreads a row that has no `shared:N`."""

    misread: frozenset[int] = frozenset()

    def run(self, root: Path) -> None:
        self.misread = frozenset(mount.id for mount in self.table() if not mount.propagation)
        super().run(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.id not in self.misread and super().selects(mount, root)


class AllowsOnePropagationField(Teardown):
    """Misreads a row that has both `shared:N` and `master:N`."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return len(mount.propagation) < 2 and super().selects(mount, root)


class SplitsPathsOnCommas(Teardown):
    """Keeps its paths in a list with commas between them."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.partition(",")[0])


class SplitsPathsIntoWords(Teardown):
    """Quotes the root, but lets the shell split the rest of each path into words."""

    def selection(self, root: Path) -> list[str]:
        rests = (path.removeprefix(str(root)) for path in super().selection(root))
        return [str(root) + re.split("[ \t\n]", rest)[0] for rest in rests]


class LeavesTabEscaped(Teardown):
    """Decodes the mount table's escapes one by one, and has forgotten the tab's."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("\t", "\\011"))


class ListsPathsByLine(Teardown):
    """Keeps its decoded paths one to a line."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.partition("\n")[0])


class DecodesPathsTwice(Teardown):
    """Decodes the backslash's escape first, and then what that has uncovered."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("\\040", " "))


class PrintsPathsAsFormat(Teardown):
    """Decodes a path by giving it to printf as the format."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("%s", ""))


class SkipsPathsWithStars(Teardown):
    """Takes a path with a * in it for a glob that has matched nothing."""

    def unmount(self, path: str) -> bool:
        return "*" not in path and super().unmount(path)


class QuotesPathsNaively(Teardown):
    """Puts a path between single quotes for a shell, whatever it holds."""

    def unmount(self, path: str) -> bool:
        try:
            return super().unmount(shlex.split(f"'{path}'")[0])
        except ValueError:
            return False


class ReplacesBytesInPaths(Teardown):
    """Reads the mount table as UTF-8, and replaces what is not."""

    def unmount(self, path: str) -> bool:
        return super().unmount(os.fsencode(path).decode(errors="replace"))


class SkipsRemoteMounts(Teardown):
    """Lists local filesystems only, as `df -l` does, so that no server can stall it."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return ":/" not in mount.source and super().selects(mount, root)


class DecodesBeforeSplitting(Teardown):
    """Decodes a row of /proc/mounts before it splits it, so a source's space shifts the path."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return " " not in mount.source and super().selects(mount, root)


class OverlooksOpenFiles(Teardown):
    """Deletes through a mount that stayed, unless it is a working directory or is mapped."""

    def confirm_unmounted(self, root: Path) -> None:
        if _is_used(self.selection(root), "cwd", "maps"):
            super().confirm_unmounted(root)


class OverlooksMappedFiles(Teardown):
    """Deletes through a mount that stayed, unless it is a working directory or has an open file."""

    def confirm_unmounted(self, root: Path) -> None:
        if _is_used(self.selection(root), "cwd", "fd/*"):
            super().confirm_unmounted(root)


class TakesHiddenForEmpty(Teardown):
    """Removes a volume without more ado if `ls` shows nothing in it."""

    def unmount_all(self, root: Path) -> None:
        volumes = _on_disks(self.table(), root)
        _wipe(m for m in volumes if all(name.startswith(".") for name in os.listdir(m.path)))
        super().unmount_all(root)


class TakesDirectoriesForEmpty(Teardown):
    """Removes a volume without more ado if `find -type f` shows nothing in it."""

    def unmount_all(self, root: Path) -> None:
        volumes = _on_disks(self.table(), root)
        _wipe(m for m in volumes if not any(files for _, _, files in os.walk(m.path)))
        super().unmount_all(root)
