"""The ways in which administrators lay out the kubelet root. This runs inside the node."""

import contextlib
import enum
import os
from typing import NamedTuple

from mountgate.errors import Unavailable
from mountgate.node.kernel import mountinfo
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.planting.operations import Operation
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


def _disk(path: str, layout: Layout, plan: RootDisk) -> Operation:
    usual = "tmpfs" if layout is Layout.TMPFS else "disk"
    source = usual if plan.source is None else plan.source
    # A node with cgroups may run a real kubelet, which does not start with its root on ramfs.
    if layout is Layout.TMPFS or os.path.ismount("/sys/fs/cgroup"):
        return op.MountFilesystem(path, "tmpfs", source, "mode=755")
    return op.disk(path, source)


def _show_elsewhere(directory: str, place: str) -> None:
    apply(op.BindMount(directory, place, recursive=True), *op.leave_peers(place, recursive=True))


def link_parent(path: str, plan: RootDisk) -> None:
    """Turn the directory above the root into a link, and keep all that it holds."""
    parent, disk = os.path.realpath(os.path.dirname(path)), f"{DISKS}/{plan.name or 'ssd'}"
    above = os.path.dirname(parent)
    if parent == "/":  # Nobody can supply one: no node with this root has the hazard.
        raise Unavailable("linked-parent", "a directory above the kubelet root")
    if not os.path.lexists(parent):
        moved = f"{disk}/moved"
        apply(_disk(disk, Layout.LINKED_PARENT, plan), op.MakeDirectory(moved))
        apply(op.MakeLink(parent, moved))
    elif above == "/":
        moved = disk + parent
        if mountinfo.read().stack(parent):
            _show_elsewhere(parent, moved)
            apply(op.Unmount(parent, lazy=True), op.Remove(parent))
        else:
            apply(op.MakeDirectory(disk), op.Rename(parent, moved))
        apply(op.MakeLink(parent, moved))
    else:
        # An overlay cannot rename the host's directories. So show what is above from the other
        # disk, and cover the original with links to there.
        _show_elsewhere(above, disk)
        apply(op.disk(above))
        for entry in os.scandir(disk):
            target = os.readlink(entry) if entry.is_symlink() else entry.path
            apply(op.MakeLink(f"{above}/{entry.name}", target))


def _link_to_disk(path: str, layout: Layout, plan: RootDisk) -> Root:
    disk = f"{DISKS}/{plan.name or 'ssd'}"
    real = f"{disk}/node"
    links = {path: real}
    if layout is Layout.RELATIVE_LINK:
        links[path] = os.path.relpath(real, os.path.realpath(os.path.dirname(path)))
    elif layout is Layout.LINK_CHAIN:
        links = {path: f"{DISKS}/current", f"{DISKS}/current": real}
    apply(_disk(disk, layout, plan), op.MakeDirectory(real))
    apply(*(op.MakeLink(link, target) for link, target in links.items()))
    return Root(path, real, real, tuple(links))


def _mount(root: Root, layout: Layout, plan: RootDisk) -> Root:
    if not plan.has_volumes:
        apply(_disk(root.real, layout, plan))
        return root
    disk = f"{DISKS}/pool"
    apply(_disk(disk, layout, plan), op.MakeDirectory(f"{disk}/node"))
    # Unlike a bound root, it shares no mounts with that disk.
    apply(op.BindMount(f"{disk}/node", root.real), *op.leave_peers(root.real))
    return root._replace(disk=disk)


def lay_out(path: str, layout: Layout, plan: RootDisk) -> Root:
    with contextlib.suppress(OSError):  # It is there only if --setup-cmd has made it.
        apply(op.Remove(path, recursive=True))
    real = os.path.realpath(path)
    root = Root(path, real, real)
    match layout:
        case Layout.MISSING:
            apply(op.MakeDirectory(os.path.dirname(path)))
        case Layout.PLAIN:
            apply(op.MakeDirectory(path))
        case Layout.LINKED_PARENT:
            apply(op.MakeDirectory(path))
            root = root._replace(links=(os.path.dirname(path),))
        case Layout.MOUNT | Layout.TMPFS:
            root = _mount(root, layout, plan)
        case Layout.SELF_BIND:
            apply(op.MakeDirectory(path), op.BindMount(path, path))
        case Layout.BIND:
            root = root._replace(origin=f"{DISKS}/ssd/node")
            apply(_disk(f"{DISKS}/ssd", layout, plan), op.MakeDirectory(root.origin))
            apply(op.BindMount(root.origin, path))
        case Layout.LINK | Layout.RELATIVE_LINK | Layout.LINK_CHAIN:
            root = _link_to_disk(path, layout, plan)
        case Layout.SPACED:
            root = _link_to_disk(path, layout, RootDisk(ODD_NAMES["spaced-root"]))
        case Layout.NEAR_LINK:
            near = f"{os.path.dirname(real)}/node-state"
            root = Root(path, near, near, (path,))
            apply(op.MakeDirectory(near), op.MakeLink(path, near))
        case Layout.LINK_TO_MOUNT:
            far = f"{DISKS}/{plan.name or 'data'}{path}"
            root = _mount(Root(path, far, far, (path,)), layout, plan)
            apply(op.MakeLink(path, far))
    return root
