"""List a node's own disks, and no others, in /dev, /sys and /proc/partitions.

A loop device is listed under the name of an attached disk, such as sdb. For /dev/loopN, `mount`
would show the file behind it, and plugins that look for a cloud's disk would pass it over.
"""

import os
import shutil
import stat
import string
from collections.abc import Iterator
from pathlib import Path

from mountgate.node.disks import loops
from mountgate.node.disks.loops import Loop
from mountgate.node.sandbox.layout import DISK_LISTS, PARTITIONS

_BY_NAME, _BY_CLASS, _BY_NUMBER = map(Path, DISK_LISTS)
_HEADING = "major minor  #blocks  name\n\n"
_OF_THE_LOOP = ("loop", "uevent", "subsystem")
"""Entries in sysfs that would give its real name away."""


def names() -> Iterator[str]:
    """Yield the names that the kernel gives to disks, after sda, which the node boots from."""
    letters = string.ascii_lowercase
    yield from (f"sd{last}" for last in letters[1:])
    yield from (f"sd{first}{last}" for first in letters for last in letters)


def free_name() -> str:
    return next(f"/dev/{name}" for name in names() if not os.path.lexists(f"/dev/{name}"))


def _add(real: Path, shown: Path) -> None:
    shown.mkdir()
    for entry in real.iterdir():
        if entry.name.startswith(f"{real.name}p"):
            _add(entry, shown / f"{shown.name}{(entry / 'partition').read_text().strip()}")
        elif entry.name not in _OF_THE_LOOP:
            (shown / entry.name).symlink_to(entry)
    device = loops.device_of(real)
    major, minor = os.major(device), os.minor(device)
    kind = "disk" if shown.parent == _BY_NAME else "partition"
    facts = f"MAJOR={major}\nMINOR={minor}\nDEVNAME={shown.name}\nDEVTYPE={kind}\n"
    (shown / "uevent").write_text(facts)
    for link in (_BY_CLASS / shown.name, _BY_NUMBER / f"{major}:{minor}"):
        link.symlink_to(os.path.relpath(shown, link.parent))
    os.mknod(f"/dev/{shown.name}", stat.S_IFBLK | 0o660, device)


def show(loop: Loop, name: str, serial: str = "") -> None:
    """List a loop device and its partitions as a SCSI disk."""
    _add(loop.in_sysfs, shown := _BY_NAME / name)
    (shown / "device").mkdir()
    facts = {"type": 0, "state": "running", "vendor": "QEMU", "model": "QEMU HARDDISK"}
    for fact, value in (facts | {"serial": serial, "wwid": serial, "rescan": ""}).items():
        (shown / "device" / fact).write_text(f"{value}\n")
    (shown / "serial").write_text(serial)
    update_sizes()


def show_as_loop(loop: Loop) -> None:
    """List a loop device under its own name, with its file, as `losetup` expects it."""
    _add(loop.in_sysfs, shown := _BY_NAME / loop.in_sysfs.name)
    (shown / "loop").symlink_to(loop.in_sysfs / "loop")
    update_sizes()


def hide(name: str) -> None:
    shown = _BY_NAME / name
    for link in (*_BY_CLASS.iterdir(), *_BY_NUMBER.iterdir()):
        if (entry := link.resolve()).is_relative_to(shown):
            Path("/dev", entry.name).unlink(missing_ok=True)
            link.unlink()
    shutil.rmtree(shown, ignore_errors=True)
    update_sizes()


def update_sizes() -> None:
    rows = []
    for entry in sorted(_BY_CLASS.iterdir()):
        major, minor = (entry / "dev").read_text().strip().split(":")
        if blocks := int((entry / "size").read_text()) // 2:
            rows.append(f"{major:>4} {minor:>7} {blocks:>10} {entry.name}\n")
    Path(PARTITIONS).write_text(_HEADING + "".join(rows))
