"""Look at the processes of a node."""

import contextlib
import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from mountgate.node.kernel import forks, mountinfo

_QUIET_SECONDS = 0.3
_BUSY_SECONDS = 3
"""How long the processes that a command leaves get to end: if they all sleep, and if one works."""


class Task(NamedTuple):
    session: int
    is_stopped: bool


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


def living() -> dict[int, Task]:
    found = ((pid, *forks.state_and_session(pid)) for pid in pids())
    return {pid: Task(session, state == "T") for pid, state, session in found if state not in "ZX"}


def threads(pid: int) -> list[int]:
    try:
        return [*map(int, os.listdir(f"/proc/{pid}/task"))]
    except OSError:  # It has ended.
        return []


def command_line(pid: int) -> str:
    with contextlib.suppress(OSError):
        words = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0").replace(b"\0", b" ")
        return os.fsdecode(words)[:200]
    return "a process"


def outliving(before: Mapping[int, Task], own_session: int) -> list[str]:
    """Return the command lines of the new processes that do not end by themselves, oldest first.

    Those in the session of an earlier process, such as a daemon of --setup-cmd, are its own.
    """
    foreign = {task.session for task in before.values()} - {own_session}
    start = last_work = time.monotonic()
    while new := [p for p, t in living().items() if p not in before and t.session not in foreign]:
        now = time.monotonic()
        if any(forks.state(pid) not in "ST" for pid in new):
            last_work = now
        if now - last_work > _QUIET_SECONDS or now - start > _BUSY_SECONDS:
            break
        time.sleep(0.002)
    return [command_line(pid) for pid in sorted(new)]


def settle(watched: Collection[int]) -> None:
    """Wait until these processes sleep again, or are gone. A signal wakes one before it ends it."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while any(forks.state(pid) in "RD" for pid in watched) and time.monotonic() < deadline:
        time.sleep(0.0005)
