"""The ways in which administrators lay out the kubelet root. This runs inside the node."""

import enum
import os
import shutil
from typing import NamedTuple

from mountgate.errors import Unavailable
from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.sandbox.layout import DISKS

ODD_NAMES = {"spaced-root": "fast disk", "pattern-root": "k8s[1]+"}
"""The directory above the root, for each hazard of its name."""


class Layout(enum.StrEnum):
    """How the kubelet root is reached. A scenario chooses with `@variants(root=[...])`."""

    PLAIN = "plain"
    """A directory."""
    MOUNT = "mount"
    """A disk of its own."""
    TMPFS = "tmpfs"
    """A tmpfs of its own."""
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
    """There is no root."""
    RELATIVE_LINK = "relative-link"
    """A relative link to a directory on another disk."""
    LINK_CHAIN = "link-chain"
    """A link to a link to a directory on another disk."""
    LINKED_PARENT = "linked-parent"
    """A plain directory beneath a link, as when /var/lib has been moved to another disk."""


class RootDisk(NamedTuple):
    """The disk that the root lies on, if that is not the node's own."""

    name: str = ""
    """The name of the directory that links lead into."""
    source: str | None = None
    has_volumes: bool = False
    """A root that is a mount is then only one directory of it, like a btrfs subvolume."""

    def mount(self, path: str, layout: Layout) -> None:
        usual = "tmpfs" if layout is Layout.TMPFS else "disk"
        source = usual if self.source is None else self.source
        # A node with cgroups may run a real kubelet, which does not start with its root on ramfs.
        if layout is Layout.TMPFS or os.path.ismount("/sys/fs/cgroup"):
            mounts.tmpfs(path, "mode=755", source)
        else:
            mounts.disk(path, source)


class RootPlan(NamedTuple):
    layout: Layout = Layout.PLAIN
    disk: RootDisk = RootDisk()
    path: str | None = None
    """In place of the configured root."""


class Root(NamedTuple):
    path: str
    real: str
    """Without links, as the mount table has it."""
    origin: str
    """Where the same directory lies on its disk: another place only for a bind."""
    links: tuple[str, ...] = ()
    """The links on the way to it."""
    disk: str = ""
    """Where the rest of its disk is mounted, if it is a mount of one directory."""


def _show_elsewhere(directory: str, place: str) -> None:
    mounts.bind(directory, place, recursive=True)
    mounts.set_propagation(place, syscalls.MS_PRIVATE, recursive=True)
    mounts.set_propagation(place, syscalls.MS_SHARED, recursive=True)


def link_parent(path: str, plan: RootDisk) -> None:
    """Turn the directory above the root into a link, and keep all that it holds."""
    parent, disk = os.path.realpath(os.path.dirname(path)), f"{DISKS}/{plan.name or 'ssd'}"
    above = os.path.dirname(parent)
    if not os.path.lexists(parent):
        plan.mount(disk, Layout.LINKED_PARENT)
        os.mkdir(moved := f"{disk}/moved")
        os.makedirs(above, exist_ok=True)
        os.symlink(moved, parent)
        return
    if parent == "/":  # Nobody can supply one: no node with this root has the hazard.
        raise Unavailable("linked-parent", "a directory above the kubelet root")
    os.makedirs(disk)
    if above == "/":
        moved = disk + parent
        if any(mount.path == parent for mount in mountinfo.read()):
            _show_elsewhere(parent, moved)
            syscalls.umount(parent, syscalls.MNT_DETACH)
            os.rmdir(parent)
        else:
            os.rename(parent, moved)
        os.symlink(moved, parent)
        return
    # An overlay cannot rename the host's directories. So show what is above from the other disk,
    # and cover the original with links to there.
    _show_elsewhere(above, disk)
    mounts.disk(above)
    for entry in os.scandir(disk):
        target = os.readlink(entry) if entry.is_symlink() else entry.path
        os.symlink(target, f"{above}/{entry.name}")


def _link_to_disk(path: str, layout: Layout, plan: RootDisk) -> Root:
    plan.mount(disk := f"{DISKS}/{plan.name or 'ssd'}", layout)
    os.mkdir(real := f"{disk}/node")
    links, target = [path], real
    if layout is Layout.RELATIVE_LINK:
        target = os.path.relpath(real, os.path.realpath(os.path.dirname(path)))
    elif layout is Layout.LINK_CHAIN:
        links.append(target := f"{DISKS}/current")
        os.symlink(real, target)
    os.symlink(target, path)
    return Root(path, real, real, tuple(links))


def _mount_root(path: str, layout: Layout, plan: RootDisk) -> str:
    """Return where the rest of its disk is, if there is any."""
    if not plan.has_volumes:
        plan.mount(path, layout)
        return ""
    plan.mount(disk := f"{DISKS}/pool", layout)
    os.mkdir(f"{disk}/node")
    mounts.bind(f"{disk}/node", path)
    # Unlike a bound root, it shares no mounts with that disk.
    mounts.set_propagation(path, syscalls.MS_PRIVATE)
    mounts.set_propagation(path, syscalls.MS_SHARED)
    return disk


def lay_out(path: str, layout: Layout, plan: RootDisk) -> Root:
    shutil.rmtree(path, ignore_errors=True)  # --setup-cmd may have made it.
    os.makedirs(os.path.dirname(path), exist_ok=True)
    real = origin = os.path.realpath(path)
    links: tuple[str, ...] = ()
    disk = ""
    match layout:
        case Layout.PLAIN:
            os.mkdir(path)
        case Layout.MOUNT | Layout.TMPFS:
            disk = _mount_root(path, layout, plan)
        case Layout.SELF_BIND:
            os.mkdir(path)
            mounts.bind(path, path)
        case Layout.BIND:
            plan.mount(f"{DISKS}/ssd", layout)
            os.mkdir(origin := f"{DISKS}/ssd/node")
            mounts.bind(origin, path)
        case Layout.LINK | Layout.RELATIVE_LINK | Layout.LINK_CHAIN:
            return _link_to_disk(path, layout, plan)
        case Layout.SPACED:
            return _link_to_disk(path, layout, RootDisk(ODD_NAMES["spaced-root"]))
        case Layout.NEAR_LINK:
            os.mkdir(real := (origin := f"{os.path.dirname(real)}/node-state"))
            os.symlink(real, path)
            links = (path,)
        case Layout.LINK_TO_MOUNT:
            real = origin = f"{DISKS}/{plan.name or 'data'}{path}"
            disk = _mount_root(real, layout, plan)
            os.symlink(real, path)
            links = (path,)
        case Layout.LINKED_PARENT:
            os.mkdir(path)
            links = (os.path.dirname(path),)
    return Root(path, real, origin, links, disk)
