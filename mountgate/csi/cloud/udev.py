"""Name a disk as the kernel and udev do, and find out who uses it. This runs in the node."""

import contextlib
import glob
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from mountgate.csi.cloud.pattern import Slot
from mountgate.node.disks import listing
from mountgate.node.disks.loops import Loop
from mountgate.node.observe import processes


def link(links: Sequence[str], device: str) -> None:
    """A link that is there already is replaced in one step."""
    for path in map(Path, links):
        path.parent.mkdir(parents=True, exist_ok=True)
        (new := Path("/dev/.new-link")).symlink_to(os.path.relpath(device, path.parent))
        new.replace(path)


def announce(loop: Loop, slot: Slot, links: Sequence[str]) -> None:
    listing.show(loop, slot.name, slot.serial)
    link(links, slot.device)


def resize(loop: Loop, size: int) -> None:
    loop.resize(size)
    listing.update_sizes()


def withdraw(slot: Slot, links: Sequence[str]) -> None:
    for path in links:
        Path(path).unlink(missing_ok=True)
    listing.hide(slot.name)


def device_numbers(loop: Loop) -> list[str]:
    """Return those of a disk and of its partitions, as the mount table writes them."""
    files = (loop.in_sysfs / "dev", *loop.in_sysfs.glob("loop*/dev"))
    return [file.read_text().strip() for file in files]


def use_of(loop: Loop) -> str:
    """Say what keeps a disk from being free, if anything does. The init holds each disk open."""
    if loop.is_in_use():
        return "it was unmounted lazily, or is mounted somewhere else"
    for descriptor in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):  # It has been closed meanwhile.
            if descriptor.startswith("/proc/1/") or not os.readlink(descriptor).startswith("/dev/"):
                continue
            if (
                stat.S_ISBLK((found := os.stat(descriptor)).st_mode)
                and found.st_rdev == loop.device
            ):
                return f"`{processes.command_line(int(descriptor.split('/')[2]))}` has it open"
    return ""


def device_at(path: str) -> str | None:
    """Return the number of the block device that a path leads to, if it leads to one."""
    if not Path(path).is_block_device():
        return None
    device = os.stat(path).st_rdev
    return f"{os.major(device)}:{os.minor(device)}"
