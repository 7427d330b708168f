"""Let Ctrl-C stop a run, but never the clean-up that follows."""

import signal
import threading
from collections.abc import Callable


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def allow_only_one() -> Callable[[], None]:
    """Ignore every Ctrl-C after the first. Returns a function that undoes this, if none came."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return lambda: None
    signal.signal(signal.SIGINT, _interrupt)

    def undo() -> None:
        if signal.getsignal(signal.SIGINT) is _interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    return undo
