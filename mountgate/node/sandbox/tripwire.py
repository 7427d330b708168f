"""Kill a process group at its nth change in a directory. This runs inside the node."""

import contextlib
import enum
import fcntl
import os
import select
import signal

from mountgate.node.kernel.inotify import Inotify


class Kill(enum.IntEnum):
    """What became of an agent that was to be killed in a sync."""

    SPARED = 0
    """It made fewer changes."""
    KILLED = 1
    """It was killed at that change."""
    TAKEN_OVER = 2
    """Nothing changed while it was stopped, and another process went on once it was dead."""


def _is_sync_over(inotify: Inotify, seconds: float) -> bool | None:
    """Wait for a change, or for the end of the sync. Returns None if neither comes."""
    ready = select.select([0, inotify.fileno()], [], [], seconds)[0]
    return 0 in ready if ready else None


def kill_at_change(group: int, directory: str, nth: int, pause: float) -> None:
    """Watch between two lines of input, and answer the second with a `Kill`.

    The kernel itself sends the signals, so however busy the machine is, the kill lands there. Only
    a program with threads can run on for a moment after a stop, though not after a kill.
    """
    inotify = Inotify()
    for below, _, _ in os.walk(directory):
        inotify.watch(below)
    fcntl.fcntl(inotify, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
    fcntl.fcntl(inotify, fcntl.F_SETOWN, -group)
    at_once = nth == 1 and not pause
    fcntl.fcntl(inotify, fcntl.F_SETSIG, signal.SIGKILL if at_once else signal.SIGSTOP)
    os.read(0, 1)
    os.write(1, b"armed\n")
    changes = 0
    with contextlib.suppress(ProcessLookupError):
        # A stop can arrive just after the event that announces it, so continue more than once.
        while not _is_sync_over(inotify, 0.005):
            if (changes := changes + len(inotify.drain())) >= nth:
                break
            os.killpg(group, signal.SIGCONT)
    while pause and _is_sync_over(inotify, pause) is False:
        changes += len(inotify.drain())
    fcntl.fcntl(inotify, fcntl.F_SETFL, os.O_NONBLOCK)
    changes += len(inotify.drain())
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGCONT if changes < nth else signal.SIGKILL)
    os.read(0, 1)
    kill = Kill.TAKEN_OVER if pause and inotify.drain() else Kill.KILLED
    os.write(1, b"%d\n" % (kill if changes >= nth else Kill.SPARED))
