"""Give a node disks without a filesystem, and the loop devices that a kubelet puts on them.

The init holds each loop device open, so that none outlasts the node, and its number is not given to
anybody else while the node lists it. All of this runs in the init.
"""

import contextlib
import os
import signal
import time
from pathlib import Path

from mountgate.node.disks import listing, loops
from mountgate.node.disks.images import Image
from mountgate.node.disks.loops import Loop
from mountgate.node.sandbox import stubs

_IMAGE_BYTES = 2 << 20
_SECONDS_TO_DETACH = 2

_disks: dict[str, tuple[Image, Loop]] = {}
"""By their device files."""
_on_files: dict[str, Loop] = {}
"""By the paths that they were put on."""


def attach_disk(device: str, data: bytes, hazard: str) -> None:
    image = Image.new(_IMAGE_BYTES, [(0, data)])
    _disks[device] = image, (loop := loops.attach(image.descriptor, hazard))
    listing.show(loop, os.path.basename(device))


def digest(device: str) -> str:
    """Sum up a disk's image, with all that has been written to the disk or to a loop device."""
    image, disk = _disks[device]
    for loop in (*_on_files.values(), disk):
        loop.flush()
    return image.digest()


def attach_loop(path: str, hazard: str) -> str:
    """Return the loop device."""
    with open(path, "r+b", buffering=0) as file:
        _on_files[path] = loop = loops.attach(file.fileno(), hazard)
    listing.show_as_loop(loop)
    stubs.wrap_losetup()
    signal.signal(signal.SIGURG, _follow_losetup)
    return f"/dev/{loop.in_sysfs.name}"


def detach_loop(path: str) -> None:
    if not (loop := _on_files.pop(path, None)):
        return
    listing.hide(loop.in_sysfs.name)
    attachment = loop.in_sysfs / "loop"
    with contextlib.suppress(FileNotFoundError):
        ours = attachment.stat().st_ino  # Its next user gets a new directory.
        loop.release()
        # The host's udev, or a program in the node, may have it open for a moment longer.
        deadline = time.monotonic() + _SECONDS_TO_DETACH
        while attachment.stat().st_ino == ours and time.monotonic() < deadline:
            time.sleep(0.001)


def _follow_losetup(*_: object) -> None:
    """Let go of the devices that the wrapper has named. It waits until their names are gone."""
    if os.getpid() != 1:  # A child has inherited this handler.
        return
    for name in os.listdir(stubs.DETACHED):
        for path in [path for path, loop in _on_files.items() if loop.in_sysfs.name == name]:
            with contextlib.suppress(OSError):  # The teardown may have unmounted /sys.
                detach_loop(path)
        Path(stubs.DETACHED, name).unlink(missing_ok=True)
