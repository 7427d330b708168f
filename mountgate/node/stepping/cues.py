"""Change something in the node just as a program starts or ends, or when the subject waits."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mountgate.node.stepping.hold import others_are_running

VERBS = ("start", "end")
"""Those of the held calls that change no file, and only give a cue its moment."""
SECONDS_BETWEEN_LOOKS = 0.02
_LOOKS_AT_REST = 15
"""After so many looks in which nothing else in the node ran, the subject counts as waiting."""


class Cue(NamedTuple):
    action: Callable[[], object] | None
    """Runs in the node. With none, a program is killed as it starts, as by the OOM killer."""
    moment: int = 0
    """At which start or end of a program it comes, from 1. For a kill only starts count."""


class Moment(NamedTuple):
    program: str
    verb: str


class Cues:
    """They come one after another. One that has an action also comes once the subject waits."""

    def __init__(self, cues: Sequence[Cue] = ()) -> None:
        self.pending = list(cues)
        self.met: Moment | None = None
        """When a cue came, if it came at its moment."""
        self._moments = self._looks_at_rest = 0
        self._last_look = time.monotonic()

    def advance(self) -> bool:
        """Let the next one come now, and tell whether there was one."""
        if not self.pending:
            return False
        action = self.pending.pop(0).action
        self._moments = self._looks_at_rest = 0
        if action:
            action()
        return True

    def before(self, moment: Moment, thread: int) -> None:
        cue = self.pending[0]
        self._moments += bool(cue.action) or moment.verb == "start"
        if 0 < cue.moment == self._moments:
            self.met = moment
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
