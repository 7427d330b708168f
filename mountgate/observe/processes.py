"""Look at the processes of a node."""

import contextlib
import os

from mountgate.kernel import mountinfo


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def with_mount_on(path: str) -> list[int]:
    """Return the processes that have a mount on this path, as each of them sees it."""
    found = []
    for pid in pids():
        with contextlib.suppress(OSError):  # It has ended meanwhile.
            if mountinfo.read(pid).stack(path):
                found.append(pid)
    return found
