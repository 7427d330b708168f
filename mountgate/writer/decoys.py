"""Take stock of a small tree that nobody may change in any way."""

import contextlib
import os

from mountgate.node.observe import files, tree
from mountgate.node.observe.tree import TreeEntry


def stock(directory: str) -> dict[str, TreeEntry]:
    found = {}
    for path in (directory, *(entry.path for entry in tree.walk(directory))):
        with contextlib.suppress(FileNotFoundError):
            found[path] = tree.record(path, os.lstat(path), files.LARGEST_READ, all_times=True)
    return found
