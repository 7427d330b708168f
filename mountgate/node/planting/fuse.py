"""Make FUSE mounts."""

import contextlib
import os
from pathlib import Path

from mountgate.errors import Unavailable
from mountgate.node.kernel import forks, probes, syscalls
from mountgate.node.planting import fuse_daemon
from mountgate.node.sandbox import privileges
from mountgate.node.sandbox.layout import FUSE_DEVICE, PRIVATE

ABORT_AFTER = 6.0
"""The seconds for which one process may wait on a hung mount: enough for `timeout 5 umount`."""
BLOCKED = f"{PRIVATE}/blocked"
"""Names the process that was still waiting on a hung mount when that was aborted."""
LIKE_NFS = ",default_permissions"
"""Every path through the mount then asks the daemon, so a fault hides the mounts inside it too."""


def note_blocked(waiter: str) -> None:
    with contextlib.suppress(OSError):  # The teardown may have removed /run.
        Path(BLOCKED).write_bytes(os.fsencode(waiter))


def _mount(source: str, target: str, hazard: str, more_options: str = "") -> int:
    if not probes.has_filesystem("fuse"):
        raise Unavailable(hazard, "FUSE")
    try:
        device = os.open(FUSE_DEVICE, os.O_RDWR | os.O_NONBLOCK)
        options = f"fd={device},rootmode=40000,user_id=0,group_id=0{more_options}"
        syscalls.mount(source, target, "fuse.s3fs", options=options)
    except (FileNotFoundError, PermissionError):
        raise Unavailable(hazard, "access to /dev/fuse", privileges.how_to_get_devices()) from None
    return device


def mount(
    source: str, target: str, directory: str, hazard: str, abort_after: float, like_nfs: bool
) -> int:
    """Mount a directory through a new daemon, and return its PID. Ending it leaves a dead mount.

    Once it hangs, and one process has waited on it for `abort_after` seconds, the daemon ends.
    That aborts the mount, so the teardown goes on, and what it does next is judged too.
    """
    daemons = []

    def start() -> None:
        os.setsid()
        device = _mount(source, target, hazard, LIKE_NFS if like_nfs else "")
        daemons.append(fuse_daemon.Daemon(device, directory, abort_after))

    def serve() -> None:
        if waiter := daemons[0].serve():
            note_blocked(waiter)

    return forks.resident(start, serve)[0]


def mount_dead(source: str, target: str) -> None:
    """Mount with a daemon that has ended before it answered anything."""
    os.close(_mount(source, target, "dead-fuse"))
