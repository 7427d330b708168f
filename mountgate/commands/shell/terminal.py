"""Connect the user's standard input and output to another terminal."""

import contextlib
import os
import select
import termios
import tty
from collections.abc import Callable

_END_OF_FILE = b"\x04"


def connect(keyboard: int, screen: int, is_open: Callable[[], bool] = lambda: True) -> None:
    """Relay until `screen` ends, or until it is silent and no longer `is_open`."""
    sources = [0, screen]
    with contextlib.ExitStack() as afterwards, contextlib.suppress(BrokenPipeError):
        if os.isatty(0):  # Leave echo, line editing and Ctrl-C to the other terminal.
            afterwards.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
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
