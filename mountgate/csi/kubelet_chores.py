"""What the kubelet does to a CSI volume by itself, between its calls. This runs in the node."""

import contextlib
import os
import posixpath
import stat

from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount

_PLUGINS = "/plugins/kubernetes.io/"


def give_to_group(target: str, group: int) -> None:
    """Let a pod's fsGroup read and write everything. The kubelet only logs what it cannot do."""
    for directory, _, names in os.walk(target):
        for path in (directory, *(f"{directory}/{name}" for name in names)):
            with contextlib.suppress(OSError):
                os.chown(path, -1, group, follow_symlinks=False)
            with contextlib.suppress(OSError):
                if not stat.S_ISLNK(mode := os.lstat(path).st_mode):
                    os.chmod(path, mode | (0o2770 if stat.S_ISDIR(mode) else 0o660))


def other_mounts_of(staging: str) -> list[Mount]:
    """Return the mounts that keep the kubelet from unstaging: those of the very same directory.

    It overlooks a copy of the staging path under another name for its root, and a dead mount.
    """
    table = mountinfo.read()
    own = table.holding(staging)
    root = posixpath.normpath(posixpath.join(own.root, posixpath.relpath(staging, own.path)))
    tail = staging[staging.index(_PLUGINS) :]
    others = [each for each in table if each.origin == (own.device, root) and tail not in each.path]
    return others if others and os.path.exists(staging) else []
