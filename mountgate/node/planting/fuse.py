"""Make FUSE mounts, and let their daemons fail."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from mountgate.errors import Unavailable
from mountgate.node.kernel import forks, probes, syscalls
from mountgate.node.planting import fuse_daemon
from mountgate.node.sandbox import privileges
from mountgate.node.sandbox.layout import FUSE_DEVICE, PRIVATE

PATIENCE = 6.0
"""The seconds for which one process may wait on a hung mount: enough for `timeout 5 umount`."""
BLOCKED = f"{PRIVATE}/blocked"
"""Names the process that was still waiting on a hung mount when that was aborted."""


def _mount(source: str, target: str, hazard: str) -> int:
    if not probes.has_filesystem("fuse"):
        raise Unavailable(hazard, "FUSE")
    try:
        device = os.open(FUSE_DEVICE, os.O_RDWR | os.O_NONBLOCK)
        options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
        syscalls.mount(source, target, "fuse.s3fs", options=options)
    except (FileNotFoundError, PermissionError):
        raise Unavailable(hazard, "access to /dev/fuse", privileges.how_to_get_devices()) from None
    return device


def mount(source: str, target: str, directory: str, hazard: str, patience: float) -> int:
    """Mount a directory through a new daemon, and return its PID. Ending it leaves a dead mount.

    Once it hangs, and one process has waited on it for `patience` seconds, the daemon ends. That
    aborts the mount, so the teardown goes on, and what it does next is judged too.
    """
    daemons = []

    def start() -> None:
        os.setsid()
        daemons.append(fuse_daemon.Daemon(_mount(source, target, hazard), directory, patience))

    def serve() -> None:
        if waiter := daemons[0].serve():
            with contextlib.suppress(OSError):  # The teardown may have removed /run.
                Path(BLOCKED).write_bytes(os.fsencode(waiter))

    return forks.resident(start, serve)[0]


def mount_dead(source: str, target: str) -> None:
    """Mount with a daemon that has ended before it answered anything."""
    os.close(_mount(source, target, "dead-fuse"))


def make_stale(daemon: int) -> None:
    """From now on it answers ESTALE, as NFS does for an export that is gone."""
    os.kill(daemon, fuse_daemon.GO_STALE)


@contextlib.contextmanager
def hanging(daemon: int) -> Iterator[None]:
    """From now on it does not answer. Waiting for it inside the block is held against nobody."""
    os.kill(daemon, fuse_daemon.HANG)
    yield
    os.kill(daemon, fuse_daemon.START_CLOCK)
