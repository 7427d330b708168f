"""Loop devices. Each belongs to the whole host, so none may outlast its node."""

import contextlib
import ctypes
import errno
import fcntl
import os
import stat
import struct
import time
from pathlib import Path
from typing import NamedTuple

from mountgate.errors import Unavailable
from mountgate.node.kernel import probes
from mountgate.node.sandbox import device_guard, privileges
from mountgate.node.sandbox.layout import PRIVATE

_CONTROL = os.makedev(10, 237)
_SET_FILE, _SET_STATUS, _GET_STATUS, _CONFIGURE, _GET_FREE = 0x4C00, 0x4C04, 0x4C05, 0x4C0A, 0x4C82
_SET_READ_ONLY, _DROP_BUFFERS = 0x125D, 0x1261
_CHANGE_PARTITIONS, _ADD = 0x1269, 1
_READ_ONLY, _AUTOCLEAR, _SCAN_PARTITIONS = 1, 4, 8
_CONFIG = struct.Struct("I4x24xQQ12xI240x")
"""The file, the offset, the size and the flags."""
_STATUS_IN_CONFIG, _STATUS_BYTES, _SIZE_IN_STATUS = 8, 232, 32
_NOT_IN_KERNEL = (errno.ENODEV, errno.ENXIO, errno.EINVAL, errno.ENOTTY)
"""There is no loop driver, or it lacks LOOP_CONFIGURE, which came with Linux 5.8."""
_ATTEMPTS, _PAUSE_SECONDS = 1000, 0.002

_held: set["Loop"] = set()
_partitions: dict[int, set[int]] = {}
"""Those that the node may open, by the number of their loop device."""


class Loop(NamedTuple):
    """A loop device that the node's init holds open, so that nobody else can be given it."""

    number: int
    device: int
    descriptor: int

    @property
    def path(self) -> str:
        """Where any process in the node can open it."""
        return f"/proc/1/fd/{self.descriptor}"

    @property
    def in_sysfs(self) -> Path:
        return _in_sysfs(self.number)

    def resize(self, size: int) -> None:
        with open(self.path, "rb", buffering=0) as device:
            status = bytearray(fcntl.ioctl(device, _GET_STATUS, bytes(_STATUS_BYTES)))
            struct.pack_into("Q", status, _SIZE_IN_STATUS, size or 1)  # 0 would mean no limit.
            try:
                fcntl.ioctl(device, _SET_STATUS, bytes(status))
            except BlockingIOError:  # Linux 5.10 insists on an empty cache, which ext4 never has.
                raise Unavailable("disk", "a loop device that can grow while in use") from None

    def flush(self) -> None:
        """Write out what the kernel has buffered for the device, and forget what it has read."""
        with open(self.path, "rb", buffering=0) as device:
            fcntl.ioctl(device, _DROP_BUFFERS)

    def is_in_use(self) -> bool:
        """Tell whether it is mounted in any namespace, or was unmounted lazily and is not free."""
        try:
            os.close(os.open(self.path, os.O_RDONLY | os.O_EXCL))
        except OSError as error:
            return error.errno == errno.EBUSY
        return False

    def add_partition(self, start: int, size: int) -> None:
        """Some kernels cannot read a partition table, so they are told. Call this in the init."""
        if not _partitions[self.number]:
            first = ctypes.create_string_buffer(struct.pack("qqi132x", start, size, 1))
            order = struct.pack("iiiP", _ADD, 0, len(first), ctypes.addressof(first))
            fcntl.ioctl(self.descriptor, _CHANGE_PARTITIONS, order)
            self._allow_partitions()

    def _allow_partitions(self) -> None:
        self._set_partitions({*map(device_of, self.in_sysfs.glob(f"loop{self.number}p*"))})

    def _set_partitions(self, devices: set[int]) -> None:
        for device in _partitions.get(self.number, set()) - devices:
            device_guard.forbid(device)
        for device in devices:
            device_guard.allow(device)
        _partitions[self.number] = devices

    def release(self) -> None:
        """Let the kernel take it back, once nothing else has it open. Call this in the init."""
        _make_writable(self.descriptor)
        _held.discard(self)
        self._set_partitions(set())
        device_guard.forbid(self.device)
        os.close(self.descriptor)


def _in_sysfs(number: int) -> Path:
    return Path(f"/sys/devices/virtual/block/loop{number}")


def device_of(in_sysfs: Path) -> int:
    return os.makedev(*map(int, (in_sysfs / "dev").read_text().split(":")))


def _make_writable(loop: int) -> None:
    """What `blockdev --setro` has set stays with the device, for its next user."""
    fcntl.ioctl(loop, _SET_READ_ONLY, struct.pack("i", 0))


def _open(kind: int, device: int) -> int:
    os.mknod(path := f"{PRIVATE}/device", kind | 0o600, device)
    try:
        return os.open(path, os.O_RDWR)
    finally:
        os.unlink(path)


def _give_file(loop: int, config: bytes) -> None:
    try:
        fcntl.ioctl(loop, _CONFIGURE, config)
    except OSError as error:
        # The old way has two calls, and a kill between them would leave the device behind.
        if error.errno not in _NOT_IN_KERNEL or not probes.is_in_guest():
            raise
        file, _, _, flags = _CONFIG.unpack(config)
        access = os.O_RDONLY if flags & _READ_ONLY else os.O_RDWR
        with open(os.open(f"/proc/self/fd/{file}", access), "rb", buffering=0) as reopened:
            fcntl.ioctl(loop, _SET_FILE, reopened.fileno())
        fcntl.ioctl(loop, _SET_STATUS, config[_STATUS_IN_CONFIG:][:_STATUS_BYTES])


def _configure(number: int, config: bytes) -> Loop:
    device = device_of(_in_sysfs(number))
    with contextlib.ExitStack() as on_failure:
        device_guard.allow(device)
        on_failure.callback(device_guard.forbid, device)
        on_failure.callback(os.close, descriptor := _open(stat.S_IFBLK, device))
        _give_file(descriptor, config)
        _make_writable(descriptor)
        (loop := Loop(number, device, descriptor))._allow_partitions()
        on_failure.pop_all()
    _held.add(loop)
    return loop


def make_all_writable() -> None:
    """Call this in the init before the node ends, for the devices that it has not released."""
    for loop in _held:
        _make_writable(loop.descriptor)


def _configure_free_one(config: bytes, hazard: str) -> Loop:
    """The kernel offers the same device again and again, even if it can never be taken."""
    with open(_open(stat.S_IFCHR, _CONTROL), "rb", buffering=0) as control:
        for _ in range(_ATTEMPTS):
            number = fcntl.ioctl(control, _GET_FREE)
            try:
                return _configure(number, config)
            except OSError as error:
                # Somebody else has taken it meanwhile, and may already be giving it back.
                if error.errno not in (errno.EBUSY, errno.ENXIO):
                    raise
            time.sleep(_PAUSE_SECONDS)
    remedy = f"The kernel offers loop{number}, which cannot be set up. End what has it open."
    raise Unavailable(hazard, "a free loop device", remedy)


def attach(
    file: int,
    hazard: str,
    *,
    size: int = 0,
    offset: int = 0,
    read_only: bool = False,
    partitions: bool = False,
) -> Loop:
    """Make a loop device of a file, or of `size` bytes of it. Call this in the node's init.

    It gets its file and its autoclear flag in one call, so no signal can leave it behind.
    """
    flags = _AUTOCLEAR | (_READ_ONLY if read_only else 0) | (_SCAN_PARTITIONS if partitions else 0)
    try:
        return _configure_free_one(_CONFIG.pack(file, offset, size, flags), hazard)
    except PermissionError:
        remedy = privileges.how_to_get_devices()
        raise Unavailable(hazard, "access to a loop device", remedy) from None
    except OSError as error:
        if error.errno in _NOT_IN_KERNEL:
            raise Unavailable(hazard, "a loop device") from None
        raise
