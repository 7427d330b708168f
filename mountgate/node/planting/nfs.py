"""Make a real NFS mount, whose process takes the orders of a FUSE daemon."""

import errno
import os
import select
import signal
import time

from mountgate.node.kernel import forks, syscalls
from mountgate.node.nfs import kernel_server
from mountgate.node.nfs.link import Link
from mountgate.node.observe import processes
from mountgate.node.planting import fuse
from mountgate.node.planting.fuse_daemon import ORDERS

_SECONDS_BETWEEN_LOOKS = 0.2


def _waiting_threads() -> set[int]:
    threads = (thread for pid in processes.pids() for thread in processes.threads(pid))
    return {thread for thread in threads if forks.state(thread) == "D"}


def _outlasting(abort_after: float, told: set[int]) -> str:
    """Return the command line of the first to wait that long, once the clock has been started."""
    since: dict[int, float] = {}
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        now = time.monotonic()
        since = {thread: since.get(thread, now) for thread in _waiting_threads()}
        for thread, start in since.items():
            if ORDERS["start-clock"] in told and now - start > abort_after:
                return processes.command_line(thread)


def _leave_an_heir(link: Link) -> None:
    """A hard mount would wait for ever. So once this process has ended, the mount is stale."""
    gone, alive = os.pipe()

    def inherit() -> None:
        os.close(alive)
        os.read(gone, 1)
        link.error = errno.ESTALE
        link.listen()
        while select.select([link.device], [], []):
            link.answer()

    forks.fork(inherit)


def mount(source: str, target: str, directory: str, abort_after: float) -> int:
    """Do as `fuse.mount` does."""
    kernel_server.start()
    links: list[Link] = []
    told: set[int] = set()

    def start() -> str:
        os.setsid()
        for number in ORDERS.values():
            signal.signal(number, lambda received, _: told.add(received))
        links.append(Link(directory))
        return links[0].mount_options

    def serve() -> None:
        _leave_an_heir(link := links[0])
        while select.select([link.device], [], []) and ORDERS["hang"] not in told:
            link.error = errno.ESTALE if ORDERS["go-stale"] in told else 0
            link.answer()
        fuse.note_blocked(_outlasting(abort_after, told))

    pid, options = forks.resident(start, serve)
    # NFS insists on HOST:/PATH.
    remote = source if ":/" in source else f"10.0.0.7:/{source.lstrip('/')}"
    syscalls.mount(remote, target, "nfs", options=options)
    return pid
