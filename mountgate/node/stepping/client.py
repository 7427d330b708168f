"""The harness's handle on a node's stepper."""

import contextlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from mountgate.errors import SetupError, Victim
from mountgate.node.sandbox.channel import Channel
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.secrets.needles import Needles
from mountgate.node.stepping import stepper
from mountgate.node.stepping.cues import Cue, Moment
from mountgate.node.stepping.plan import Plan, Trace
from mountgate.node.stepping.stepper import Stepper
from mountgate.node.stepping.witness import Act
from mountgate.node.supervision.child import wait_for

T = TypeVar("T")

_ANSWER_SECONDS = 60


class Stepping:
    """Starts a stepper in a node. What is started through `filtered` can then be stepped."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._channel, theirs = Channel.pair()
        self._channel.limit(_ANSWER_SECONDS)
        with contextlib.closing(theirs), open(os.devnull, "w") as nothing:
            sandbox.attach(stepper.main, [theirs.fileno(), nothing.fileno(), nothing.fileno()])
        self.begin(None)  # Once it has answered, processes can join it.

    @staticmethod
    def filtered(entry: Callable[[], object]) -> Callable[[], None]:
        return partial(stepper.filtered, entry)

    def begin(self, plan: Plan | None) -> None:
        """Follow a plan from now on, in place of any other."""
        self._call(partial(Stepper.begin, plan=plan))

    def end(self) -> Trace:
        """Look once more, and return what has happened since `begin`."""
        trace = wait_for(lambda: self._call(Stepper.end), pause=0.002)
        assert trace
        return trace

    def set_cues(self, cues: Sequence[Cue]) -> None:
        self._call(partial(Stepper.set_cues, pending=cues))

    def next_cue(self) -> bool:
        """Let the next cue come now, and tell whether there was one."""
        return self._call(Stepper.next_cue)

    def end_cues(self) -> Moment | None:
        """Let all that are left come now. Return the moment at which one had come, if any."""
        return self._call(Stepper.end_cues)

    def look_for(self, needles: Needles) -> None:
        """Search each write to a disk for these from now on, with or without a plan."""
        self._call(partial(Stepper.look_for, needles=needles))

    def secrets_written(self) -> dict[str, set[bytes]]:
        """Return the values that each file has held, even if it is gone."""
        return self._call(Stepper.secrets_written)

    def start_witness(self) -> None:
        """Record from now on which process makes each call, and what the call changes."""
        self._call(Stepper.start_witness)

    def culprit(self, victims: Sequence[Victim], printed: Needles) -> Act | None:
        """Return the call that harmed one of these. `printed` adds to what `look_for` was given."""
        return self._call(partial(Stepper.culprit, victims=victims, printed=printed))

    def attempts_to_unmount(self, path: str) -> list[Act]:
        return self._call(partial(Stepper.attempts_to_unmount, path=path))

    def close(self) -> None:
        self._channel.close()

    def _call(self, work: Callable[[Stepper], T]) -> T:
        try:
            with self._sandbox.deadline(_ANSWER_SECONDS) as deadline:
                return self._channel.call(work, (), deadline.allows_waiting)
        except (EOFError, ConnectionError, TimeoutError):
            raise SetupError(
                "mountgate's process that pauses the implementation at each system call has died."
            ) from None
