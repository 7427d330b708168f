"""Mistakes with a path that has a space, a quote or another special character in it."""

import os
import re
import shlex
from pathlib import Path

from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, MountTable, is_beneath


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
