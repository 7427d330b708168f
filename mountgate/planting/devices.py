"""Open devices that the node's /dev lacks, and mount ext4 from a loop device."""

import errno
import fcntl
import os
import shutil
import stat
import struct
from pathlib import Path

from mountgate.errors import Unavailable
from mountgate.kernel import forks, syscalls
from mountgate.sandbox.layout import PRIVATE

_LOOP_CONTROL = os.makedev(10, 237)
_LOOP_CONFIGURE, _LOOP_CTL_GET_FREE, _LO_FLAGS_AUTOCLEAR = 0x4C0A, 0x4C82, 4
_LOOP_CONFIG = struct.Struct("I56xI240x")
_IMAGE_BYTES = 2 << 20


def open_device(kind: int, device: int) -> int:
    os.mknod(path := f"{PRIVATE}/device", kind | 0o600, device)
    try:
        return os.open(path, os.O_RDWR)
    finally:
        os.unlink(path)


def _attach_loop(image: int) -> tuple[int, int]:
    """Return the number of a loop device of our own, and a descriptor of it.

    A loop device belongs to the whole host. It gets its file and its autoclear flag in one call,
    so that it goes with the node however that ends.
    """
    with open(open_device(stat.S_IFCHR, _LOOP_CONTROL), "rb", buffering=0) as control:
        while True:
            number = fcntl.ioctl(control, _LOOP_CTL_GET_FREE)
            device = Path(f"/sys/block/loop{number}/dev").read_text().split(":")
            loop = open_device(stat.S_IFBLK, os.makedev(*map(int, device)))
            try:
                fcntl.ioctl(loop, _LOOP_CONFIGURE, _LOOP_CONFIG.pack(image, _LO_FLAGS_AUTOCLEAR))
            except OSError as error:
                os.close(loop)
                if error.errno != errno.EBUSY:  # Somebody else has taken it meanwhile.
                    raise
            else:
                return number, loop


def mount_ext4(target: str) -> str:
    """Mount a new, empty disk, and return its device."""
    mkfs = shutil.which("mkfs.ext4", path=f"{os.defpath}:/usr/sbin:/sbin")
    if mkfs is None:
        raise Unavailable("block-device", "mkfs.ext4")
    with open(path := f"{PRIVATE}/disk.img", "w+b") as image:
        image.truncate(_IMAGE_BYTES)
        _, status = forks.in_child(
            lambda: os.waitpid(os.posix_spawn(mkfs, [mkfs, "-qO^has_journal", path], {}), 0)
        )
        os.unlink(path)
        if status:
            raise Unavailable("block-device", "a mkfs.ext4 that works")
        try:
            number, loop = _attach_loop(image.fileno())
            with open(loop, "rb", buffering=0):
                os.mknod(device := f"/dev/loop{number}", stat.S_IFBLK, os.fstat(loop).st_rdev)
                syscalls.mount(device, target, "ext4")
        except OSError:
            raise Unavailable("block-device", "a loop device with ext4") from None
    os.rmdir(f"{target}/lost+found")
    return device
