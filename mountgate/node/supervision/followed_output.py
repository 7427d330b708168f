"""Read what a child prints in a thread, so that it never blocks on a full pipe.

No module that runs in a node may import this one: `threading` slows every fork.
"""

import os
import select
import threading
import tty

from mountgate.node.secrets.needles import Needles, Sieve
from mountgate.node.supervision.output import Output


class FollowedOutput(Output):
    """Standard output is a terminal, since C and Python would otherwise keep it in a buffer."""

    def __init__(self) -> None:
        super().__init__()
        (terminal, their_stdout), (pipe, their_stderr) = os.openpty(), os.pipe()
        tty.setraw(their_stdout)
        self.descriptors = (their_stdout, their_stderr)
        """For the child, and for each that takes its place."""
        # A sieve for each, or a line of one stream could split a secret in the other.
        self._sieves = {terminal: Sieve(), pipe: self.sieve}
        for source in self._sieves:
            os.set_blocking(source, False)
        self._lock = threading.Lock()
        self._closing, self._close = os.pipe()
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()

    def look_for(self, needles: Needles) -> None:
        """Search for these in all that is printed from now on."""
        with self._lock:
            for sieve in self._sieves.values():
                sieve.needles = needles

    def secrets_seen(self) -> set[bytes]:
        self._catch_up()
        with self._lock:
            return {value for sieve in self._sieves.values() for value in sieve.seen}

    def text(self) -> str:
        """Return the end of the log."""
        self._catch_up()
        return self.log.decode(errors="replace")

    def _follow(self) -> None:
        poller = select.poll()
        for source in (*self._sieves, self._closing):
            poller.register(source, select.POLLIN)
        while self._closing not in dict(poller.poll()):
            self._catch_up()

    def _catch_up(self) -> None:
        with self._lock:
            for source, sieve in self._sieves.items():
                self._take(source, sieve)

    def close(self) -> None:
        os.close(self._close)
        self._reader.join()
        for descriptor in (*self._sieves, *self.descriptors, self._closing):
            os.close(descriptor)
