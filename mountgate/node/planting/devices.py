"""Give a node a disk of its own: a loop device with ext4."""

import errno
import fcntl
import os
import stat
import string
import struct
from pathlib import Path

from mountgate import programs
from mountgate.errors import Unavailable
from mountgate.node.kernel import forks, probes, syscalls
from mountgate.node.sandbox import privileges
from mountgate.node.sandbox.layout import PRIVATE
from mountgate.node.supervision.child import describe_exit

_LOOP_CONTROL = os.makedev(10, 237)
_LOOP_CONFIGURE, _LOOP_CTL_GET_FREE, _LO_FLAGS_AUTOCLEAR = 0x4C0A, 0x4C82, 4
_LOOP_CONFIG = struct.Struct("I56xI240x")
_IMAGE_BYTES = 2 << 20
_HAZARD, _MKFS = "block-device", "mkfs.ext4"
_LETTERS = string.ascii_lowercase
_NOT_IN_KERNEL = (errno.ENODEV, errno.ENXIO, errno.EINVAL, errno.ENOTTY)
"""There is no loop driver, or it lacks LOOP_CONFIGURE, which came with Linux 5.8."""


def _open_device(kind: int, device: int) -> int:
    os.mknod(path := f"{PRIVATE}/device", kind | 0o600, device)
    try:
        return os.open(path, os.O_RDWR)
    finally:
        os.unlink(path)


def _attach_loop(image: int) -> int:
    """Return a descriptor of a loop device of our own.

    A loop device belongs to the whole host. It gets its file and its autoclear flag in one call,
    so that it goes with the node however that ends.
    """
    with open(_open_device(stat.S_IFCHR, _LOOP_CONTROL), "rb", buffering=0) as control:
        while True:
            number = fcntl.ioctl(control, _LOOP_CTL_GET_FREE)
            device = Path(f"/sys/block/loop{number}/dev").read_text().split(":")
            loop = _open_device(stat.S_IFBLK, os.makedev(*map(int, device)))
            try:
                fcntl.ioctl(loop, _LOOP_CONFIGURE, _LOOP_CONFIG.pack(image, _LO_FLAGS_AUTOCLEAR))
            except OSError as error:
                os.close(loop)
                if error.errno != errno.EBUSY:  # Somebody else has taken it meanwhile.
                    raise
            else:
                return loop


def _format(device: str) -> None:
    if not (mkfs := programs.find(_MKFS)):
        raise Unavailable(_HAZARD, _MKFS, programs.how_to_install([_MKFS]))
    command = [mkfs, "-qO^has_journal", device]
    _, status = forks.in_child(lambda: os.waitpid(os.posix_spawn(mkfs, command, {}), 0))
    if status:
        ending = describe_exit(os.waitstatus_to_exitcode(status))
        raise Unavailable(_HAZARD, f"a {_MKFS} that works", f"Repair {mkfs}, which {ending}.")


def free_name() -> str:
    """Name it as an attached disk. For /dev/loopN, `mount` would show the file behind it."""
    names = (f"/dev/sd{first}{last}" for first in ("", *_LETTERS) for last in _LETTERS)
    return next(name for name in names if name != "/dev/sda" and not os.path.lexists(name))


def mount_ext4(target: str, device: str = "/dev/sdb") -> None:
    """Mount a new, empty disk, and make its device file.

    The kernel is asked first: where it lacks the means, to install a program would not help.
    """
    if not probes.has_filesystem("ext4"):
        raise Unavailable(_HAZARD, "ext4")
    with open(path := f"{PRIVATE}/disk.img", "w+b") as image:
        os.unlink(path)
        image.truncate(_IMAGE_BYTES)
        try:
            loop = _attach_loop(image.fileno())
        except PermissionError:
            steps = (privileges.how_to_get_devices(), programs.remedy([_MKFS]))
            remedy = " ".join(filter(None, steps))
            raise Unavailable(_HAZARD, "access to a loop device", remedy) from None
        except OSError as error:
            if error.errno in _NOT_IN_KERNEL:
                raise Unavailable(_HAZARD, "a loop device") from None
            raise
    with open(loop, "rb", buffering=0):
        os.mknod(device, stat.S_IFBLK | 0o660, os.fstat(loop).st_rdev)
        _format(device)
        syscalls.mount(device, target, "ext4")
