"""Repeat a CSI call after an error, as the kubelet does, but with shorter pauses."""

import time
from collections.abc import Callable

from mountgate.csi import messages
from mountgate.csi.messages import Answer
from mountgate.errors import Violation

_FIRST_PAUSE = 0.01
_RETRY_SECONDS = {"final": 0.6, "uncertain": 7.5}
"""For how many seconds a call is repeated after each kind of error."""


class CallRefused(Violation):
    """The plugin answers a valid call with an error, however often it is asked."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(f"{answer}, and every retry failed too.")
        self.answer = answer


def retried(call: Callable[[], Answer], at_least_until: float = 0) -> Answer:
    """Repeat a call until it says OK. `at_least_until` is a time of the monotonic clock."""
    waited, pause, began = 0.0, _FIRST_PAUSE, time.monotonic()
    while not (answer := call()).ok:
        seconds = _RETRY_SECONDS["uncertain" if answer.code in messages.UNCERTAIN else "final"]
        if waited > seconds and time.monotonic() > at_least_until:
            raise CallRefused(answer)
        if answer.code == "DEADLINE_EXCEEDED":  # Or each of ten retries could take all its time.
            waited += time.monotonic() - began
        time.sleep(pause)
        waited, pause, began = waited + pause, pause * 2, time.monotonic()
    return answer
