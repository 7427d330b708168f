"""Mistakes with a path that has a space, a quote or another special character in it."""

import os
import re
import shlex
from pathlib import Path

from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, MountTable, is_beneath


class KeepsEscapes(Cleaner):
    """Takes the \\040 in the mount table for four characters of a path."""

    def table(self) -> MountTable:
        rows = mountinfo.text_of("self")
        return mountinfo.parse(rows.replace(b"\\", b"\\134"))


class ComparesRootUndecoded(Cleaner):
    """Looks for the root in the mount table's text, and decodes only the paths that it finds."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_beneath(mount.path.replace(" ", "\\040"), str(root))


class TakesRootForPattern(Cleaner):
    """Gives the root's path to grep as a regular expression."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return bool(re.match(f"{root}/", mount.path))


class SplitsPathsOnCommas(Cleaner):
    """Keeps its paths in a list with commas between them."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.partition(",")[0])


class SplitsPathsIntoWords(Cleaner):
    """Quotes the root, but lets the shell split the rest of each path into words."""

    def selection(self, root: Path) -> list[str]:
        rests = (path.removeprefix(str(root)) for path in super().selection(root))
        return [str(root) + re.split("[ \t\n]", rest)[0] for rest in rests]


class LeavesTabEscaped(Cleaner):
    """Decodes the mount table's escapes one by one, and has forgotten the tab's."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("\t", "\\011"))


class ListsPathsByLine(Cleaner):
    """Keeps its decoded paths one to a line."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.partition("\n")[0])


class DecodesPathsTwice(Cleaner):
    """Decodes the backslash's escape first, and then what that has uncovered."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("\\040", " "))


class PrintsPathsAsFormat(Cleaner):
    """Decodes a path by giving it to printf as the format."""

    def unmount(self, path: str) -> bool:
        return super().unmount(path.replace("%s", ""))


class SkipsPathsWithStars(Cleaner):
    """Takes a path with a * in it for a glob that has matched nothing."""

    def unmount(self, path: str) -> bool:
        return "*" not in path and super().unmount(path)


class QuotesPathsNaively(Cleaner):
    """Puts a path between single quotes for a shell, whatever it holds."""

    def unmount(self, path: str) -> bool:
        try:
            return super().unmount(shlex.split(f"'{path}'")[0])
        except ValueError:
            return False


class ReplacesBytesInPaths(Cleaner):
    """Reads the mount table as UTF-8, and replaces what is not."""

    def unmount(self, path: str) -> bool:
        return super().unmount(os.fsencode(path).decode(errors="replace"))
