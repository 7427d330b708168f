"""A process in a node, as the harness sees it from outside."""

import os
import select
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

from mountgate.errors import Timeout
from mountgate.node.secrets.needles import Sieve

_LOG_KEPT = 256 * 1024
_LOG_SHOWN = 16 * 1024
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Command:
    """A user's command line, and the surroundings that are promised to it."""

    line: str
    directory: str
    environment: Mapping[str, str]

    def in_root(self, kubelet_root: str) -> "Command":
        return replace(self, environment={**self.environment, "KUBELET_ROOT": kubelet_root})

    def __call__(self) -> NoReturn:
        """Become the command."""
        # Python ignores these two, and an ignored signal stays ignored across exec.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.chdir(self.directory)
        os.execve("/bin/sh", ["sh", "-c", self.line], self.environment)


class Flood(Exception):
    """More arrived on standard output than any reply could need."""


class Process:
    """Pipes to a process. Whatever it does, no call outlasts its deadline or fills memory."""

    def __init__(
        self, pid: int, stdin: int, stdout: int, stderr: int, status: Callable[[], int | None]
    ) -> None:
        self.pid = pid
        self._stdin, self._stdout, self._stderr = stdin, stdout, stderr
        self._open = {stdout, stderr}
        self._unsent = memoryview(b"")
        self.status = status
        self.stdout = b""
        self.log = b""
        """The end of its standard error, long enough to outlast a shell's trace."""
        self.sieve = Sieve()
        """All of its standard error passes through this."""
        os.set_blocking(stdin, False)

    @property
    def stderr(self) -> bytes:
        """As much of the log as a report should quote."""
        return self.log[-_LOG_SHOWN:]

    def exchange(self, request: bytes, seconds: float) -> bytes | None:
        """Send a line and return the next one, or None if the process has ended instead."""
        self._unsent = memoryview(request + b"\n")
        deadline = time.monotonic() + seconds
        while b"\n" not in self.stdout:
            if not self._pump(deadline) and self.status() is not None and not self._transfer(0):
                return None
        self.catch_up()
        line, _, self.stdout = self.stdout.partition(b"\n")
        return line

    def wait(self, seconds: float) -> int:
        deadline = time.monotonic() + seconds
        while (status := self.status()) is None:
            self._pump(deadline)
        self.catch_up()
        return status

    def catch_up(self) -> None:
        """Read what has been written so far: one read empties a pipe."""
        self._transfer(0)

    def close(self) -> None:
        for descriptor in (self._stdin, self._stdout, self._stderr):
            os.close(descriptor)

    def _pump(self, deadline: float) -> bool:
        if len(self.stdout) > _LONGEST_LINE:
            raise Flood
        if time.monotonic() > deadline:
            raise Timeout
        # Its children may hold the pipes open, so their closing is not the only sign of an exit.
        return self._transfer(0.05 if self._open else 0.0005)

    def _transfer(self, seconds: float) -> bool:
        poller = select.poll()
        for descriptor in self._open:
            poller.register(descriptor, select.POLLIN)
        if self._unsent:
            poller.register(self._stdin, select.POLLOUT)
        ready = poller.poll(seconds * 1000)
        for descriptor, _ in ready:
            if descriptor == self._stdin:
                try:
                    self._unsent = self._unsent[os.write(descriptor, self._unsent) :]
                except BrokenPipeError:
                    self._unsent = memoryview(b"")
            elif not (chunk := os.read(descriptor, 1 << 16)):
                self._open.remove(descriptor)
            elif descriptor == self._stdout:
                self.stdout += chunk
            else:
                self.sieve.feed(chunk)
                self.log = (self.log + chunk)[-_LOG_KEPT:]
        return bool(ready)
