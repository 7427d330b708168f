"""A node's mounts, its kubelet root and its canaries, at one moment."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from mountgate.errors import Crash
from mountgate.kernel import mountinfo
from mountgate.kernel.mountinfo import MountTable
from mountgate.observe import files
from mountgate.sandbox.roots import Root


class Survey(NamedTuple):
    mounts: MountTable
    entries: dict[str, int]
    canaries: files.Files
    link: str | None


def survey(root: Root, canaries: Sequence[str]) -> Survey:
    if not os.path.exists("/proc/self/mountinfo"):
        raise Crash("The teardown unmounted the node's /proc.")
    entries, link = files.inventory(root.real), files.link_target(root.path)
    return Survey(mountinfo.read(), entries, files.named(*canaries), link)
