"""Mistakes in reading the mount table, and with special characters in its paths."""

import os
import re
import shlex
from pathlib import Path

from mountgate.builtin.payload import OperationError
from mountgate.builtin.teardown.flaws.survey import unrelated
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, MountTable, is_beneath


def _first_buffer() -> MountTable:
    return mountinfo.parse(mountinfo.text_of("self")[: 1 << 16].rpartition(b"\n")[0])


class ReadsOneBuffer(Cleaner):
    """Reads the first 64 KiB of the mount table, and only once."""

    def unmount_all(self, root: Path) -> None:
        for mount in reversed(_first_buffer().beneath(root)):
            self.unmount(mount.path)


class TrustsFirstBuffer(Cleaner):
    """Unmounts nothing unless the mount table's first 64 KiB show a mount in the kubelet root."""

    def unmount_all(self, root: Path) -> None:
        if _first_buffer().beneath(root):
            super().unmount_all(root)


class StopsAtPercent(Cleaner):
    """Passes the mount table to printf as its format, so the table ends at a %."""

    def table(self) -> MountTable:
        return mountinfo.parse(mountinfo.text_of("self").partition(b"%")[0].rpartition(b"\n")[0])


class SplitsOnAnySpace(Cleaner):
    """Misses a mount whose source is empty, since its columns shift (kubernetes#66134)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return bool(mount.source) and super().selects(mount, root)


class ExpectsPropagationField(Cleaner):
    """Counts the mount table's columns, and so misreads a row that has no `shared:N`."""

    def run(self, root: Path) -> None:
        self.misread = {mount.id for mount in self.table() if not mount.propagation}
        super().run(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.id not in self.misread and super().selects(mount, root)


class AllowsOnePropagationField(Cleaner):
    """Misreads a row of the mount table that has both `shared:N` and `master:N`."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return len(mount.propagation) < 2 and super().selects(mount, root)


class DecodesBeforeSplitting(Cleaner):
    """Decodes a row of /proc/mounts before it splits it, so a source's space shifts the path."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return " " not in mount.source and super().selects(mount, root)


class PrintsOtherMountsAsFormat(Cleaner):
    """Logs unrelated mounts as printf's format under `set -e`, and so fails on a % in one."""

    def unmount_all(self, root: Path) -> None:
        if any("%" in mount.path for mount in unrelated(self.table(), root)):
            raise OperationError("printf: invalid directive")
        super().unmount_all(root)


class CountsColumnsOfOtherMounts(Cleaner):
    """Gives up if an unrelated mount has an empty source, since its row seems to lack a column."""

    def unmount_all(self, root: Path) -> None:
        if not all(mount.source for mount in unrelated(self.table(), root)):
            raise OperationError("wrong number of fields in the mount table")
        super().unmount_all(root)


class LogsOtherMountsAsText(Cleaner):
    """Logs the mounts that it will leave alone, and fails on a path that is not UTF-8."""

    def unmount_all(self, root: Path) -> None:
        try:
            "".join(mount.path for mount in unrelated(self.table(), root)).encode()
        except UnicodeEncodeError as error:
            raise OperationError(error.reason) from None
        super().unmount_all(root)


class KeepsEscapes(Cleaner):
    """Does not decode the \\040 that stands for a space in the mount table."""

    def table(self) -> MountTable:
        rows = mountinfo.text_of("self")
        return mountinfo.parse(rows.replace(b"\\", b"\\134"))


class ComparesRootUndecoded(Cleaner):
    """Searches the mount table before decoding it, so it misses a kubelet root with a space."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_beneath(mount.path.replace(" ", "\\040"), str(root))


class TakesRootForPattern(Cleaner):
    """Gives the kubelet root's path to grep as a regular expression."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return bool(re.match(f"{root}/", mount.path))


class SplitsPathsOnCommas(Cleaner):
    """Joins paths with commas, and so cannot unmount a path that has one."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.partition(",")[0])


class SplitsPathsIntoWords(Cleaner):
    """Quotes the root, but lets the shell split the rest of each path into words."""

    def selection(self, root: Path) -> list[str]:
        rests = (path.removeprefix(str(root)) for path in super().selection(root))
        return [str(root) + re.split("[ \t\n]", rest)[0] for rest in rests]


class LeavesTabEscaped(Cleaner):
    """Decodes every escape in the mount table except the one for a tab."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("\t", "\\011"))


class ListsPathsByLine(Cleaner):
    """Lists decoded paths one to a line, and so cannot unmount a path that has a newline."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.partition("\n")[0])


class DecodesPathsTwice(Cleaner):
    """Decodes a path twice, so a name that really contains \\040 gets a space instead."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("\\040", " "))


class PrintsPathsAsFormat(Cleaner):
    """Decodes a path by giving it to printf as the format, which drops a %s in it."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("%s", ""))


class SkipsPathsWithStars(Cleaner):
    """Skips a path with a * in it, as if it were a glob that had matched nothing."""

    def unmount(self, path: str) -> bool:
        return "*" not in path and super().unmount(path)


class QuotesPathsNaively(Cleaner):
    """Puts a path between single quotes for a shell, which fails if the path has a quote."""

    def unmount(self, path: str) -> bool:
        try:
            return super().unmount(shlex.split(f"'{path}'")[0])
        except ValueError:
            return False


class ReplacesBytesInPaths(Cleaner):
    """Reads the mount table as UTF-8, and so cannot unmount a path with other bytes in it."""

    def unmount(self, path: str) -> bool:
        return super().unmount(os.fsencode(path).decode(errors="replace"))
