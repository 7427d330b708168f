"""The ways in which administrators lay out the kubelet root. This runs inside the node."""

import enum
import os
import shutil
from typing import NamedTuple

from mountgate.kernel import mounts
from mountgate.sandbox.layout import DISKS


class Layout(enum.StrEnum):
    """How the kubelet root is reached. A scenario chooses with `@variants(root=[...])`."""

    PLAIN = "plain"
    MOUNT = "mount"
    """A disk of its own."""
    TMPFS = "tmpfs"
    BIND = "bind"
    """A bind of a directory on another disk, with which it shares its mounts."""
    SELF_BIND = "self-bind"
    """Bound onto itself, as the kubelet does to make it shared. Each mount is listed twice."""
    LINK = "link"
    """A link to a directory on another disk."""
    NEAR_LINK = "near-link"
    """A link to a directory on the same disk."""
    LINK_TO_MOUNT = "link-to-mount"
    """As in kubeadm#1294: a link to a mount whose path ends in the root's own."""
    SPACED = "spaced"
    """A link to a directory with a space in its path."""
    MISSING = "missing"


class Root(NamedTuple):
    path: str
    real: str
    """Without links, as the mount table has it."""
    origin: str
    """Where the same directory lies on its disk: another place only for a bind."""


def lay_out(path: str, layout: Layout) -> Root:
    shutil.rmtree(path, ignore_errors=True)  # --setup-cmd may have made it.
    os.makedirs(os.path.dirname(path), exist_ok=True)
    real = origin = os.path.realpath(path)
    match layout:
        case Layout.PLAIN:
            os.mkdir(path)
        case Layout.MOUNT:
            mounts.disk(path)
        case Layout.TMPFS:
            mounts.tmpfs(path, "mode=755")
        case Layout.SELF_BIND:
            os.mkdir(path)
            mounts.bind(path, path)
        case Layout.BIND:
            mounts.disk(f"{DISKS}/ssd")
            os.mkdir(origin := f"{DISKS}/ssd/node")
            mounts.bind(origin, path)
        case Layout.LINK | Layout.SPACED:
            disk = f"{DISKS}/ssd" if layout is Layout.LINK else f"{DISKS}/fast disk"
            mounts.disk(disk)
            os.mkdir(real := (origin := f"{disk}/node"))
            os.symlink(real, path)
        case Layout.NEAR_LINK:
            os.mkdir(real := (origin := f"{os.path.dirname(real)}/node-state"))
            os.symlink(real, path)
        case Layout.LINK_TO_MOUNT:
            mounts.disk(real := (origin := f"{DISKS}/data{path}"))
            os.symlink(real, path)
    return Root(path, real, origin)
