"""Have a disk show an odd source in the mount table, on a kernel whose ramfs shows `none`."""

import os
import re

from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.sandbox.layout import PRIVATE

_ORDINARY = re.compile(r"\w+|/dev/\w+")
_LAYERS = f"{PRIVATE}/layers"


def make_sure_of(source: str, path: str, flags: int) -> None:
    """Linux 5.10 drops the source of a ramfs. Put an empty overlay in the place of a new one."""
    if _ORDINARY.fullmatch(source):
        return
    if mountinfo.read().holding(os.path.realpath(path)).source == source:
        return
    syscalls.umount(path)
    mounts.tmpfs(_LAYERS)
    try:
        for layer in ("lower", "upper", "work"):
            os.mkdir(f"{_LAYERS}/{layer}")
        options = f"lowerdir={_LAYERS}/lower,upperdir={_LAYERS}/upper,workdir={_LAYERS}/work"
        syscalls.mount(source, path, "overlay", flags, options)
    finally:
        syscalls.umount(_LAYERS, syscalls.MNT_DETACH)
