"""Make FUSE mounts whose daemon is alive, dead or hung."""

import contextlib
import errno
import os
import stat
import struct
import time
from pathlib import Path

from mountgate.errors import Unavailable
from mountgate.kernel import forks, probes, syscalls
from mountgate.observe import processes
from mountgate.sandbox import privileges
from mountgate.sandbox.layout import FUSE_DEVICE, PRIVATE

BLOCKED = f"{PRIVATE}/blocked"
"""Names the process that was still waiting on a hung mount when that was aborted."""

_REQUEST, _REPLY = struct.Struct("IIQ"), struct.Struct("IiQ")
_LOOKUP, _UNANSWERED = 1, (2, 36, 42)
_ANSWERS = {
    3: struct.pack("16xQ52xII20x", 1, stat.S_IFDIR | 0o755, 2),  # GETATTR
    17: bytes(80),  # STATFS
    26: struct.pack("IIII4xI", 7, 22, 0, 0, 4096),  # INIT
    27: bytes(16),  # OPENDIR
    28: b"",  # READDIR
    29: b"",  # RELEASEDIR
}
"""By opcode, all that an empty directory takes."""


def _mount(source: str, target: str, hazard: str) -> int:
    if not probes.has_filesystem("fuse"):
        raise Unavailable(hazard, "FUSE")
    try:
        device = os.open(FUSE_DEVICE, os.O_RDWR)
        options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
        syscalls.mount(source, target, "fuse.s3fs", options=options)
    except (FileNotFoundError, PermissionError):
        raise Unavailable(hazard, "access to /dev/fuse", privileges.how_to_get_devices()) from None
    return device


def _serve(device: int) -> None:
    while True:
        try:
            _, opcode, unique = _REQUEST.unpack_from(os.read(device, 1 << 18))
        except OSError:  # The connection has been aborted.
            return
        if opcode not in _UNANSWERED:
            body = _ANSWERS.get(opcode, b"")
            error = 0 if opcode in _ANSWERS else errno.ENOENT if opcode == _LOOKUP else errno.ENOSYS
            with contextlib.suppress(FileNotFoundError):  # Its caller has given up.
                os.write(device, _REPLY.pack(_REPLY.size + len(body), -error, unique) + body)


def mount_live(source: str, target: str) -> int:
    """Mount an empty directory, and return the PID of its daemon, which ends if it is aborted."""
    device = []

    def mount() -> None:
        os.setsid()
        device.append(_mount(source, target, "live-fuse"))

    return forks.resident(mount, lambda: _serve(device[0]))[0]


def mount_dead(source: str, target: str) -> None:
    os.close(_mount(source, target, "dead-fuse"))


def mount_hung(source: str, target: str, patience: float) -> int:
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
        _mount(source, target, "hung-fuse")

    return forks.resident(mount, watch)[0]
