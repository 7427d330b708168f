"""Look at what a CSI plugin has published, and at where it keeps things. This runs in the node."""

import contextlib
import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from mountgate.errors import DeadMount
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, is_within
from mountgate.node.observe import container, dead_mounts, files, tree
from mountgate.node.secrets.needles import Needles

_MOST_FILES = 200
_MOST_ENTRIES = 2000


class Content(NamedTuple):
    """A file without its bytes, which may be the user's secrets."""

    size: int
    digest: bytes


Contents = dict[str, Content]


def content_of(data: bytes) -> Content:
    return Content(len(data), hashlib.sha256(data).digest())


def _paths(volume: str) -> Iterator[str]:
    """Yield a volume's files, shallowest first. Links that lead out of it are left out."""
    real = os.path.realpath(volume)

    def is_foreign(entry: os.DirEntry[str]) -> bool:
        if files.is_writers_own(entry):
            return True
        try:
            return entry.is_symlink() and not is_within(os.path.realpath(entry), real)
        except PermissionError:  # sshfs does not tell where a link leads if that is outside.
            return True

    if os.path.isdir(volume):
        found = tree.walk(
            volume,
            enters=os.path.isdir,
            leaves_out=is_foreign,
            ignored=(*tree.GONE, PermissionError),  # Only root may list a disk's lost+found.
            shallowest_first=True,
        )
        yield from (each.path for each in islice(found, _MOST_ENTRIES) if not os.path.isdir(each))


def named(volume: str, names: Collection[str]) -> Contents:
    """Return those of these files that can be read. A socket or a device counts by its name.

    Fail if one answers as a dead mount does, since that file would otherwise seem to be gone.
    """
    found = {name: files.content(f"{volume}/{name}") for name in names}
    for data in found.values():
        if isinstance(data, files.OnDeadMount):
            raise dead_mounts.failure(volume, data.errno, "volume")
    return {
        name: content_of(data if isinstance(data, bytes) else name.encode())
        for name, data in found.items()
        if isinstance(data, bytes) or data == files.SPECIAL_FILE
    }


def contents(volume: str, also: Collection[str] = ()) -> Contents:
    """Return the first files of a volume, and those that are named. Fail if its mount is dead."""
    assert_alive(volume)
    with dead_mounts.reported(volume, "volume"):
        first = [path[len(volume) + 1 :] for path in islice(_paths(volume), _MOST_FILES)]
    return named(volume, sorted({*also, *first}))


def assert_alive(volume: str) -> None:
    dead_mounts.assert_alive(volume, "volume")


def is_alive(path: str) -> bool:
    try:
        assert_alive(path)
    except DeadMount:
        return False
    return True


def is_served(device: str) -> bool:
    """Tell whether the node has a mount of this filesystem that is not dead."""
    return any(mount.device == device and is_alive(mount.path) for mount in mountinfo.read())


def unreadable(volume: str, before: Contents, _: Sequence[str]) -> dict[str, str]:
    """Say, at a step, which files can no longer be read."""
    try:
        now = named(volume, before)
    except DeadMount:
        return dict.fromkeys(before, "the volume's mount is dead")
    return {
        name: f"{name} is {'empty' if name in now else 'missing'}"
        for name, old in before.items()
        if name not in now or (old.size and not now[name].size)
    }


def filesystem_of(target: str, root: str) -> str | None:
    """Return where the node has mounted the disk that a target's data lies on."""
    table = mountinfo.read()
    device = table.holding(target).device
    disks = (m for m in table if m.device == device and m.root == "/")
    return next((disk.path for disk in disks if not is_within(disk.path, root)), None)


def is_memory(mount: Mount) -> bool:
    return mountinfo.read().is_memory(mount)


def on_disk(paths: Sequence[str]) -> list[str]:
    table = mountinfo.read()
    return [path for path in paths if not table.is_memory(table.holding(path))]


def in_own_mounts(pid: int, needles: Needles) -> list[str]:
    """Return the files with a needle in the memory filesystems that only this process mounts."""
    shared, found = {mount.device for mount in mountinfo.read()}, []
    with contextlib.suppress(OSError):  # It has died, and its mounts with it.
        for mount in mountinfo.read(pid):
            if mount.fstype in mountinfo.IN_MEMORY and mount.device not in shared:
                with container.entered(pid), contextlib.suppress(DeadMount):
                    found += files.containing(mount.path, needles)
    return found
