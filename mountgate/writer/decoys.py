"""Take stock of a small tree that nobody may change in any way."""

import contextlib
import os
import stat
from typing import NamedTuple

from mountgate.node.observe import files


class Entry(NamedTuple):
    content: bytes | files.NotAFile | str | None
    """For a link, its text."""
    access: str
    modified: int


def stock(directory: str) -> dict[str, Entry]:
    found = {}
    for path in (directory, *files.inventory(directory)):
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(path)
            access = f"{stat.S_IMODE(status.st_mode):04o} {status.st_uid}:{status.st_gid}"
            content = files.link_target(path) or files.content(path)
            found[path] = Entry(content, access, status.st_mtime_ns)
    return found
