"""Change something in the node just as the subject starts a program, or when it waits."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mountgate.node.stepping.hold import others_are_running

SECONDS_BETWEEN_LOOKS = 0.02
_LOOKS_AT_REST = 15
"""After so many looks in which nothing else in the node ran, the subject is taken to be waiting."""


class Cue(NamedTuple):
    action: Callable[[], object] | None
    """Runs in the node. With none, the program is killed instead, as by the OOM killer."""
    program: int = 0
    """Which of the programs that start from now on it comes before, from 1. 0 is none of them."""


class Cues:
    """They come one after another. One that has an action also comes once the subject waits."""

    def __init__(self, cues: Sequence[Cue] = ()) -> None:
        self.pending = list(cues)
        self.program = ""
        """The one at whose start a cue came."""
        self._starts = self._looks_at_rest = 0
        self._last_look = time.monotonic()

    def advance(self) -> bool:
        """Let the next one come now, and tell whether there was one."""
        if not self.pending:
            return False
        action = self.pending.pop(0).action
        self._starts = self._looks_at_rest = 0
        if action:
            action()
        return True

    def before_start(self, thread: int, program: str) -> None:
        self._starts += 1
        if self.pending and (cue := self.pending[0]).program == self._starts:
            self.program = os.path.basename(program)
            self.advance()
            if not cue.action:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(thread, signal.SIGKILL)

    def notice_waiting(self) -> None:
        if not self.pending or time.monotonic() - self._last_look < SECONDS_BETWEEN_LOOKS:
            return
        self._last_look = time.monotonic()
        self._looks_at_rest += not others_are_running()
        if self._looks_at_rest >= _LOOKS_AT_REST and self.pending[0].action:
            self.advance()
