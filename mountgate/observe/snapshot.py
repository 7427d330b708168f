"""A node's mounts, its kubelet root and its canaries, at one moment."""

import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from mountgate.errors import Crash
from mountgate.kernel import mountinfo
from mountgate.kernel.mountinfo import MountTable
from mountgate.observe import files
from mountgate.sandbox.roots import Root


class Canary(NamedTuple):
    content: str | bytes | files.NotAFile | None
    """For a link, its target."""
    access: str


class Snapshot(NamedTuple):
    mounts: MountTable
    entries: dict[str, int]
    canaries: dict[str, Canary]
    link: str | None


def _canary(path: str) -> Canary:
    status = os.lstat(path)
    access = f"{stat.S_IMODE(status.st_mode):04o} {status.st_uid}:{status.st_gid}"
    return Canary(files.link_target(path) or files.content(path), access)


def snapshot(root: Root, canaries: Sequence[str]) -> Snapshot:
    if not os.path.exists("/proc/self/mountinfo"):
        raise Crash("The teardown unmounted the node's /proc.")
    entries, link = files.inventory(root.real), files.link_target(root.path)
    found = {path: _canary(path) for path in canaries if os.path.lexists(path)}
    return Snapshot(mountinfo.read(), entries, found, link)
