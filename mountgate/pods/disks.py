"""Mount a filesystem that is the node's own. This runs inside the node."""

import os

from mountgate.node.kernel import syscalls
from mountgate.node.planting.faults import write_files

NAME, DATA = "theirs", b"the node's own"
"""The one file on it."""


def mount(path: str, flags: int = 0) -> None:
    os.makedirs(path, exist_ok=True)
    syscalls.mount("disk", path, "ramfs", flags, "mode=755")
    write_files({f"{path}/{NAME}": DATA})
