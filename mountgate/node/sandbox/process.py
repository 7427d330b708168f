"""A process in a node, as the harness sees it from outside."""

import os
import select
import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

from mountgate.errors import Timeout
from mountgate.node.supervision.child import polls
from mountgate.node.supervision.output import Output

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
"""An ignored signal stays ignored across exec."""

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
        for number in IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
        os.chdir(self.directory)
        os.execve("/bin/sh", ["sh", "-c", self.line], self.environment)


class Flood(Exception):
    """More arrived on standard output than any reply could need."""


class Process(Output):
    """Pipes to a process. Whatever it does, no call outlasts its deadline or fills memory."""

    def __init__(
        self, pid: int, stdin: int, stdout: int, stderr: int, status: Callable[[], int | None]
    ) -> None:
        super().__init__()
        self.pid = pid
        self._stdin, self._stdout, self._stderr = stdin, stdout, stderr
        self._open = {stdout, stderr}
        self._unsent = memoryview(b"")
        self.status = status
        self.stdout = b""
        os.set_blocking(stdin, False)
        os.set_blocking(stderr, False)

    def exchange(
        self, request: bytes, seconds: float, may_wait: Callable[[], bool] = lambda: True
    ) -> bytes | None:
        """Send a line and return the next one, or None if the process has ended instead."""
        self._unsent = memoryview(request + b"\n")
        for _ in polls(seconds, pause=0):
            is_quiet = b"\n" not in self.stdout and not self._pump()
            if is_quiet and self.status() is not None and not self._transfer(0):
                return None
            if b"\n" in self.stdout:
                self.catch_up()
                line, self.stdout = self.stdout.split(b"\n", 1)
                return line
            if not may_wait():
                break
        raise Timeout

    def wait(self, seconds: float) -> int:
        for _ in polls(seconds, pause=0):
            if (status := self.status()) is not None:
                self.catch_up()
                return status
            self._pump()
        raise Timeout

    def catch_up(self) -> None:
        """Read what has been written so far."""
        self._transfer(0)

    def close(self) -> None:
        for descriptor in (self._stdin, self._stdout, self._stderr):
            os.close(descriptor)

    def _pump(self) -> bool:
        if len(self.stdout) > _LONGEST_LINE:
            raise Flood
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
            elif descriptor == self._stderr:
                if not self._take(descriptor, self.sieve):
                    self._open.remove(descriptor)
            elif chunk := os.read(descriptor, 1 << 16):
                self.stdout += chunk
            else:
                self._open.remove(descriptor)
        return bool(ready)
