"""Mistakes in resetting a node, each of which shows with one hazard of the root or around it."""

import os
import re
from pathlib import Path

from mountgate.builtin.payload import Refusal
from mountgate.builtin.teardown.reference import Teardown
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, is_beneath, is_within


def _others(teardown: Teardown, root: Path) -> list[Mount]:
    """Return the mounts that have nothing to do with the root."""
    table = teardown.table()
    ours = {mount.device for mount in table.beneath(root)}
    return [mount for mount in table if mount.device not in ours]


class UnmountsTmpfsRoot(Teardown):
    """Takes a tmpfs on the root itself for one more secret volume."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return (mount.path, mount.fstype) == (str(root), "tmpfs") or super().selects(mount, root)


class UnmountsDiskOfBoundRoot(Teardown):
    """Follows a bound root to the disk that it shares its mounts with, and unmounts that too."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        for own in self.table().stack(root):
            for mount in self.table():
                is_peer = mount.propagation == own.propagation and mount.device == own.device
                if is_peer and not is_within(own.path, mount.path):
                    self.unmount(mount.path)


class ExpectsOneRowToGo(Teardown):
    """Gives up if one unmount has taken two rows of its path out of the table."""

    def unmount(self, path: str) -> bool:
        before = len(self.table().stack(path))
        done = super().unmount(path)
        if before - len(self.table().stack(path)) > 1:
            raise Refusal("something else is unmounting too")
        return done


class IgnoresRelativeLinks(Teardown):
    """Resolves the root only if its link holds an absolute path."""

    def resolve(self, root: Path) -> Path:
        is_relative = root.is_symlink() and not root.readlink().is_absolute()
        return root if is_relative else root.resolve()


class SparesRootByGivenName(Teardown):
    """Looks for mounts by the root's real path, but spares the root by the name it was given."""

    def resolve(self, root: Path) -> Path:
        self.given = str(root)
        return super().resolve(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_within(mount.path, str(root)) and mount.path != self.given


class ResolvesLastComponent(Teardown):
    """Resolves the root only if `test -L` says that it is a link."""

    def resolve(self, root: Path) -> Path:
        return root.resolve() if root.is_symlink() else root


class ComparesRootUndecoded(Teardown):
    """Looks for the root in the mount table's text, and decodes only the paths that it finds."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_beneath(mount.path.replace(" ", "\\040"), str(root))


class TakesRootForPattern(Teardown):
    """Gives the root's path to grep as a regular expression."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return bool(re.match(f"{root}/", mount.path))


class LosesListOfOne(Teardown):
    """Counts its list with `wc -l`, which gives 0 for one line that has no end."""

    def unmount_all(self, root: Path) -> None:
        if "\n" in "\n".join(self.selection(root)):
            super().unmount_all(root)


class TakesPrefixForParent(Teardown):
    """Leaves out a mount whose path starts with another's, as if it would go with that one."""

    def unmount_all(self, root: Path) -> None:
        paths = self.selection(root)
        self.left_out = {b for a in paths for b in paths if b.startswith(a) and not is_within(b, a)}
        super().unmount_all(root)

    def unmount(self, path: str) -> bool:
        return path not in self.left_out and super().unmount(path)


class SkipsRawBlockVolumes(Teardown):
    """Does not know volumeDevices/, where a pod's raw block volumes are bound."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return "/volumeDevices/" not in mount.path and super().selects(mount, root)


class LimitsNumberOfMounts(Teardown):
    """Keeps its paths in an array of 32."""

    def unmount_all(self, root: Path) -> None:
        if len({*self.selection(root)}) <= 32:
            super().unmount_all(root)


class PassesPathsInOneArgument(Teardown):
    """Hands its list to `sh -c` as one argument, of which Linux allows 128 KiB."""

    def unmount_all(self, root: Path) -> None:
        words = ["sh", "-c", ":", " ".join(self.selection(root))]
        os.waitpid(os.posix_spawn("/bin/sh", words, {}), 0)
        super().unmount_all(root)


class TakesFirstRowForRoot(Teardown):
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


class SplitsNamesIntoWords(Teardown):
    """Deletes what `for name in $(ls -A)` gives it."""

    def empty(self, root: Path) -> None:
        for word in " ".join(os.listdir(root)).split():
            self.delete(root / word)


class SkipsDanglingLinks(Teardown):
    """Deletes an entry only if `test -e` says that it exists."""

    def delete(self, path: Path) -> None:
        if os.path.exists(path):
            super().delete(path)


class UnmountsSiblingsOfRoot(Teardown):
    """Spares the root itself, but takes /var/lib/kubelet-data for a mount beneath it."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.path.startswith(str(root)) and mount.path != str(root)


class MatchesSourcesToo(Teardown):
    """Looks for the root's path in a whole row, and so finds it in the source too."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_beneath(mount.source, str(root)) or super().selects(mount, root)


class MatchesAnyWord(Teardown):
    """Decodes a row, and takes it for its own if any word of it is beneath the root."""

    def selects(self, mount: Mount, root: Path) -> bool:
        is_word = any(is_beneath(word, str(root)) for word in mount.path.split(" "))
        return is_word or super().selects(mount, root)


class PrintsOtherMountsAsFormat(Teardown):
    """Lists the mounts that it will leave alone through printf's format, under `set -e`."""

    def unmount_all(self, root: Path) -> None:
        if any("%" in mount.path for mount in _others(self, root)):
            raise Refusal("printf: invalid directive")
        super().unmount_all(root)


class CountsColumnsOfOtherMounts(Teardown):
    """Takes the table for corrupt if a row that is not its own seems to lack a column."""

    def unmount_all(self, root: Path) -> None:
        if not all(mount.source for mount in _others(self, root)):
            raise Refusal("wrong number of fields in the mount table")
        super().unmount_all(root)


class LogsOtherMountsAsText(Teardown):
    """Logs the mounts that it will leave alone, and fails on a path that is not UTF-8."""

    def unmount_all(self, root: Path) -> None:
        try:
            "".join(mount.path for mount in _others(self, root)).encode()
        except UnicodeEncodeError as error:
            raise Refusal(error.reason) from None
        super().unmount_all(root)


class RequiresDfToSucceed(Teardown):
    """Starts with a report on the other disks, and stops if one of them cannot be looked at."""

    def unmount_all(self, root: Path) -> None:
        for mount in _others(self, root):
            if mount.root != "/" or mount.source == "disk":
                os.stat(mount.path)
        super().unmount_all(root)


class TrustsFirstBuffer(Teardown):
    """Skips the unmounting if the first 64 KiB of the mount table have nothing under the root."""

    def unmount_all(self, root: Path) -> None:
        rows = mountinfo.text_of("self")[: 1 << 16].rpartition(b"\n")[0]
        if mountinfo.parse(rows).beneath(root):
            super().unmount_all(root)
