"""Wait for a child with a deadline, say how it has exited, and end it."""

import contextlib
import math
import signal
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

NOT_RUNNABLE = {126: "it is not executable", 127: "a program was not found"}
"""What a shell means by these statuses."""

_SHORTEST_PAUSE = 0.0005
_LONGEST_PAUSE = 0.04


def polls(seconds: float, pause: float = _SHORTEST_PAUSE) -> Iterator[float]:
    """Yield the time that has passed, at once and then after each pause, until the deadline.

    The pauses grow with the wait, so a quick child is seen quickly and a slow one costs little.
    A caller that blocks on the child's pipes asks for no pause.
    """
    start = time.monotonic()
    yield 0
    while (waited := time.monotonic() - start) <= seconds:
        if pause:
            time.sleep(max(pause, min(waited / 20, _LONGEST_PAUSE)))
        yield time.monotonic() - start


def wait_for(
    condition: Callable[[], T],
    seconds: float = math.inf,
    *,
    meanwhile: Callable[[], object] = lambda: None,
    pause: float = _SHORTEST_PAUSE,
) -> T | None:
    """Return the condition's first true value, or None at the deadline.

    `meanwhile` is called each time that it does not hold, to raise if the child has died.
    """
    for _ in polls(seconds, pause):
        if result := condition():
            return result
        meanwhile()
    return None


def fatal_signal(status: int) -> int | None:
    """Return the signal behind a status. Python reports signal N as -N, and a shell as 128 + N."""
    if 128 < status < 128 + signal.NSIG:
        return status - 128
    return -status if status < 0 else None


def describe_exit(status: int) -> str:
    if number := fatal_signal(status):
        return f"was killed by signal {number} ({signal.strsignal(number)})"
    reason = f" ({NOT_RUNNABLE[status]})" if status in NOT_RUNNABLE else ""
    return f"exited with status {status}{reason}"


def end(
    send: Callable[[int], object], has_ended: Callable[[], bool], first_signal: int, grace: float
) -> None:
    """Send a signal, and SIGKILL after so many seconds of grace. Return when the child is gone."""

    def signal_it(number: int = signal.SIGKILL) -> None:
        with contextlib.suppress(ProcessLookupError):
            send(number)

    if first_signal != signal.SIGKILL:
        signal_it(first_signal)
        wait_for(has_ended, grace)
    signal_it()
    wait_for(has_ended, meanwhile=signal_it)  # It may have forked just before the first kill.
