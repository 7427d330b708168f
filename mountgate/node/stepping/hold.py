"""Keep one call waiting while a rival overtakes it, so that a race needs no luck to be lost."""

import contextlib
import os
import select
import time
from collections.abc import Callable

from mountgate.node.kernel import forks
from mountgate.node.sandbox.channel import Channel
from mountgate.node.stepping.seccomp import Held

_REST_SECONDS = 0.01
"""If nothing in the node runs for so long, the rival is waiting for the call that is held."""
_LONGEST_SECONDS = 1
"""It may also spin while it waits."""


def others_are_running() -> bool:
    for pid in {*filter(str.isdecimal, os.listdir("/proc"))} - {str(os.getpid())}:
        with contextlib.suppress(OSError):
            if any(forks.state(int(thread)) == "R" for thread in os.listdir(f"/proc/{pid}/task")):
                return True
    return False


class Hold:
    def __init__(self, held: Held, rival: Callable[[], object]) -> None:
        self._held: Held | None = held
        self._results, theirs = Channel.pair()
        self._pid = forks.fork(lambda: theirs.send(forks.attempt(rival)))
        theirs.close()
        self._started = self._last_work = time.monotonic()

    def goes_on(self) -> bool:
        """Let the call go if the rival is done or stuck, and tell whether it still waits."""
        if self._held:
            now = time.monotonic()
            self._last_work = now if others_are_running() else self._last_work
            is_stuck = (
                now - self._last_work > _REST_SECONDS or now - self._started > _LONGEST_SECONDS
            )
            if is_stuck or self.has_result():
                self._held.answer()
                self._held = None
        return self._held is not None

    def has_result(self) -> bool:
        return bool(select.select([self._results], [], [], 0)[0])

    def result(self) -> object:
        with contextlib.closing(self._results):
            forks.reap(self._pid)
            return self._results.result()
