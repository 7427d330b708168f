"""Connect the user's standard input and output to another terminal."""

import contextlib
import os
import select
import termios
import tty
from collections.abc import Callable, Iterator

_END_OF_FILE = b"\x04"


@contextlib.contextmanager
def _raw_input() -> Iterator[None]:
    """Leave echo, line editing and Ctrl-C to the other terminal."""
    with contextlib.ExitStack() as afterwards:
        if os.isatty(0):
            afterwards.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        yield


def connect(keyboard: int, screen: int, is_open: Callable[[], bool] = lambda: True) -> None:
    """Relay until `screen` ends, or until it is silent and no longer `is_open`."""
    sources = [0, screen]
    with _raw_input(), contextlib.suppress(BrokenPipeError):
        while (ready := select.select(sources, [], [], 0.1)[0]) or is_open():
            if screen in ready:
                if not (shown := os.read(screen, 4096)):
                    return
                os.write(1, shown)
            elif 0 not in sources:
                os.write(keyboard, _END_OF_FILE)  # Once for each shell that is still reading.
            if 0 in ready:
                if not (typed := os.read(0, 1024)):
                    sources.remove(0)
                os.write(keyboard, typed)
