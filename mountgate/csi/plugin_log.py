"""Take in all that a CSI plugin prints, search it for secrets as it passes, and keep its end."""

import contextlib
import os
import select
import threading
import tty

from mountgate.node.secrets.needles import Needles, Sieve

_KEPT = 256 * 1024
_LARGEST_READ = 1 << 16


class PluginLog:
    """Standard output is a terminal, since C and Python would otherwise keep it in a buffer."""

    def __init__(self) -> None:
        (terminal, self.stdout), (pipe, self.stderr) = os.openpty(), os.pipe()
        tty.setraw(self.stdout)
        self._sieves = {terminal: Sieve(), pipe: Sieve()}
        for source in self._sieves:
            os.set_blocking(source, False)
        self._end = b""
        self._lock = threading.Lock()
        self._closing, self._close = os.pipe()
        # The plugin blocks once its pipe is full, and the harness is then waiting for its answer.
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()

    def look_for(self, needles: Needles) -> None:
        """Search for these in all that is printed from now on."""
        with self._lock:
            for sieve in self._sieves.values():
                sieve.needles = needles

    def secrets_seen(self) -> set[bytes]:
        with self._lock:
            self._read()
            return {value for sieve in self._sieves.values() for value in sieve.seen}

    def text(self) -> str:
        """Return the end of the log."""
        with self._lock:
            self._read()
            return self._end.decode(errors="replace")

    def _follow(self) -> None:
        poller = select.poll()
        for source in (*self._sieves, self._closing):
            poller.register(source, select.POLLIN)
        while self._closing not in dict(poller.poll()):
            with self._lock:
                self._read()

    def _read(self) -> None:
        """Take at least all that was written before the call."""
        for source, sieve in self._sieves.items():
            data = b""
            with contextlib.suppress(BlockingIOError):
                while len(data) < 2 * _LARGEST_READ:
                    data += os.read(source, _LARGEST_READ)
            if data:
                sieve.feed(data)
                self._end = (self._end + data)[-_KEPT:]

    def close(self) -> None:
        os.close(self._close)
        self._reader.join()
        for descriptor in (*self._sieves, self.stdout, self.stderr, self._closing):
            os.close(descriptor)
