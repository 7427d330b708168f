"""Do to a CSI volume's directories what the kubelet does, and what befalls them on real nodes."""

import contextlib
import os
import shutil

from mountgate.node.kernel import mountinfo, mounts
from mountgate.node.observe import files
from mountgate.node.sandbox.layout import PRIVATE

VOLUME_DATA = "vol_data.json"

_MEMORY = ("/run", "/dev/shm")


def prepare(path: str, volume_data: bytes, *, with_path: bool = False) -> None:
    """Make the parent of a target or a staging path, with the kubelet's record in it."""
    os.makedirs(path if with_path else os.path.dirname(path), 0o750, exist_ok=True)
    with open(f"{os.path.dirname(path)}/{VOLUME_DATA}", "wb") as file:
        file.write(volume_data)


def remove(path: str) -> None:
    """Undo `prepare`, once nothing is mounted there."""
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(os.path.dirname(path))


def mount_inside(target: str, disk: str) -> str | None:
    """Bind a disk's `data` directory, or the `file` in it, somewhere in a volume. Returns where."""
    with contextlib.suppress(OSError):
        mounts.bind(f"{disk}/data", inner := f"{target}/inner")
        return inner
    for path in sorted(files.listing(target)):  # The volume is read-only.
        if not os.path.islink(path):
            mounts.bind(f"{disk}/data" if os.path.isdir(path) else f"{disk}/data/file", path)
            return path
    return None


def forget(since: int) -> None:
    """Remove from /run and /dev/shm, as a reboot would, the files written since a time in ns."""
    points = {PRIVATE, *(mount.path for mount in mountinfo.read())}
    for path in (path for top in _MEMORY for path in files.inventory(top, points)):
        with contextlib.suppress(OSError):
            if os.path.isfile(path) and os.lstat(path).st_ctime_ns >= since:
                os.unlink(path)
