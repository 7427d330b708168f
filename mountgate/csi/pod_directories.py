"""Change a CSI volume's directories as the kubelet, a container or a reboot does."""

import contextlib
import os
import stat

from mountgate.node.kernel import mountinfo
from mountgate.node.observe import files
from mountgate.node.planting import faults
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.sandbox.layout import PRIVATE

VOLUME_DATA = "vol_data.json"

_MEMORY = ("/run", "/dev/shm")


def make_directories(path: str) -> None:
    """The kubelet gives its mode to each directory that it makes, and not only to the last."""
    if not os.path.lexists(path):
        make_directories(os.path.dirname(path))
        apply(op.MakeDirectory(path, 0o750))


def prepare(path: str, volume_data: bytes, *, with_path: bool = False) -> None:
    """Make the parent of a target or a staging path, with the kubelet's record in it."""
    parent = os.path.dirname(path)
    make_directories(path if with_path else parent)
    apply(op.WriteFile(f"{parent}/{VOLUME_DATA}", volume_data))


def make_empty_dir(path: str) -> None:
    if not os.path.lexists(path):
        make_directories(os.path.dirname(path))
        apply(op.MakeDirectory(path, 0o777))


def prepare_raw(directory: str, record: str, volume_data: bytes) -> None:
    make_directories(directory)
    prepare(record, volume_data)


def map_raw(target: str, bind: str, link: str) -> None:
    """Give a pod the device that a plugin has published."""
    for path in (bind, link):
        make_directories(os.path.dirname(path))
    if not mountinfo.read().stack(bind):
        apply(op.BindMount(target, bind))
    if not os.path.lexists(link):
        apply(op.MakeLink(link, target))


def unmap_raw(bind: str, link: str) -> None:
    faults.unmount_all(bind)
    apply(*(op.Remove(path) for path in (bind, link) if os.path.lexists(path)))


def remove_if_empty(*paths: str) -> None:
    """Remove these files and directories in turn, but none that has anything in it or on it."""
    for path in paths:
        with contextlib.suppress(OSError):
            apply(op.Remove(path))


def remove_directory(path: str) -> None:
    """Fail unless it is an empty directory."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        raise NotADirectoryError(path)
    apply(op.Remove(path))


def remove_tree(directory: str) -> None:
    """Call this once nothing is mounted there."""
    with contextlib.suppress(FileNotFoundError):
        apply(op.Remove(directory, recursive=True))


def mount_inside(target: str, disk: str) -> str | None:
    """Bind a disk's `data` directory, or the `file` in it, somewhere in a volume. Returns where."""
    with contextlib.suppress(OSError):
        apply(op.BindMount(f"{disk}/data", inner := f"{target}/inner"))
        return inner
    for path in sorted(files.listing(target)):  # The volume is read-only.
        if not os.path.islink(path):
            source = f"{disk}/data" if os.path.isdir(path) else f"{disk}/data/file"
            apply(op.BindMount(source, path))
            return path
    return None


def forget(since: int) -> None:
    """Remove from /run and /dev/shm, as a reboot would, the files written since a time in ns."""
    points = {PRIVATE, *(mount.path for mount in mountinfo.read())}
    for path in (path for top in _MEMORY for path in files.inventory(top, points)):
        with contextlib.suppress(OSError):
            if os.path.isfile(path) and os.lstat(path).st_ctime_ns >= since:
                apply(op.Remove(path))
