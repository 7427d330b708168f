"""Find the FUSE daemons in a node, signal them, and see what runs. This runs in its init."""

import contextlib
import os
import signal
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from mountgate.node.kernel import forks
from mountgate.node.observe import processes
from mountgate.node.supervision import child

_FUSE = os.makedev(10, 229)
_SECONDS = 5


def _processes() -> list[int]:
    return [pid for pid in processes.pids() if pid != 1]


def is_anything_running() -> bool:
    return any(forks.state(thread) == "R" for thread in _threads(_processes()))


def _open_files() -> Iterator[tuple[int, str, str]]:
    """Yield a PID, a descriptor's link, and where that leads."""
    for pid in _processes():
        with contextlib.suppress(OSError):  # It has ended.
            for name in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    yield pid, (link := f"/proc/{pid}/fd/{name}"), os.readlink(link)


def find() -> set[int]:
    """Return the processes that hold a FUSE connection."""
    found = set()
    for pid, link, path in _open_files():
        with contextlib.suppress(OSError):
            # The name comes first, since a look at any other file may wait for a hung mount.
            if path.endswith("/fuse") and stat.S_ISCHR((status := os.stat(link)).st_mode):
                found |= {pid} if status.st_rdev == _FUSE else set()
    return found


def listeners(address: str) -> set[int]:
    """Return the processes that hold the socket at a path."""
    rows = (line.split() for line in Path("/proc/net/unix").read_text("latin-1").splitlines())
    sockets = {f"socket:[{row[6]}]" for row in rows if row[-1] == address}
    return {pid for pid, _, path in _open_files() if path in sockets}


def send(pids: Collection[int], number: signal.Signals) -> None:
    """After SIGKILL or SIGSTOP, return once every thread has obeyed."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    if number != signal.SIGCONT:
        states = "ZX" if number == signal.SIGKILL else "ZXTt"
        child.wait_for(lambda: all(forks.state(id) in states for id in _threads(pids)), _SECONDS)


def _threads(pids: Collection[int]) -> Iterator[int]:
    return (thread for pid in pids for thread in processes.threads(pid))
