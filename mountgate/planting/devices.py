"""Make the mounts that need a device: ext4 on a loop device, and FUSE that is dead or hung."""

import contextlib
import errno
import fcntl
import os
import shutil
import stat
import struct
import time
from pathlib import Path

from mountgate.errors import Unavailable
from mountgate.kernel import forks, syscalls
from mountgate.observe import processes
from mountgate.sandbox.layout import PRIVATE

BLOCKED = f"{PRIVATE}/blocked"
"""Names the process that was still waiting on a hung mount when that was aborted."""

_FUSE, _LOOP_CONTROL = os.makedev(10, 229), os.makedev(10, 237)
_LOOP_CONFIGURE, _LOOP_CTL_GET_FREE, _LO_FLAGS_AUTOCLEAR = 0x4C0A, 0x4C82, 4
_LOOP_CONFIG = struct.Struct("I56xI240x")
_IMAGE_BYTES = 2 << 20


def _open(kind: int, device: int) -> int:
    """Open a device that the node's /dev lacks."""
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
    with open(_open(stat.S_IFCHR, _LOOP_CONTROL), "rb", buffering=0) as control:
        while True:
            number = fcntl.ioctl(control, _LOOP_CTL_GET_FREE)
            device = Path(f"/sys/block/loop{number}/dev").read_text().split(":")
            loop = _open(stat.S_IFBLK, os.makedev(*map(int, device)))
            try:
                fcntl.ioctl(loop, _LOOP_CONFIGURE, _LOOP_CONFIG.pack(image, _LO_FLAGS_AUTOCLEAR))
            except OSError as error:
                os.close(loop)
                if error.errno != errno.EBUSY:  # Somebody else has taken it meanwhile.
                    raise
            else:
                return number, loop


def mount_ext4(target: str) -> None:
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


def _mount_fuse(source: str, target: str, hazard: str) -> int:
    try:
        device = _open(stat.S_IFCHR, _FUSE)
        options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
        syscalls.mount(source, target, "fuse.s3fs", options=options)
    except OSError:
        raise Unavailable(hazard, "FUSE") from None
    return device


def mount_dead_fuse(source: str, target: str) -> None:
    os.close(_mount_fuse(source, target, "dead-fuse"))


def mount_hung_fuse(source: str, target: str, patience: float) -> int:
    """Mount with a daemon that never answers, and return its PID.

    Once one process has waited on it for `patience` seconds, the daemon ends. That aborts the
    mount, so the teardown goes on, and what it does next is judged too.
    """

    def watch() -> None:
        since: dict[int, float] = {}
        while True:
            since = {pid: since.get(pid, time.monotonic()) for pid in processes.waiting_on_fuse()}
            for pid, start in since.items():
                if time.monotonic() - start > patience:
                    with contextlib.suppress(OSError):
                        Path(BLOCKED).write_bytes(os.fsencode(processes.command_line(pid)))
                    return
            time.sleep(0.02)

    def mount() -> None:
        os.setsid()
        _mount_fuse(source, target, "hung-fuse")

    return forks.resident(mount, watch)[0]
