"""Make a call that may have to wait for a server, and go on meanwhile."""

import collections
import pickle
from collections.abc import Callable
from functools import partial

from mountgate.csi.journal import Journal
from mountgate.csi.messages import Answer, Request
from mountgate.csi.plugin import Plugin
from mountgate.errors import Crash, Timeout
from mountgate.node.shares import daemons
from mountgate.node.supervision.child import polls

_LOOKS, _PAUSE = 10, 0.02
"""A call is stuck once nothing in the node has wanted the CPU at so many looks in a row."""


def _print_answers(call: Callable[[], object]) -> None:
    with open(1, "w") as output:
        print(pickle.dumps(call()).hex(), file=output)


class PendingCall:
    def __init__(self, plugin: Plugin, request: Request) -> None:
        from mountgate.csi import calls  # It needs the csi extra.

        Journal(plugin.machine.sandbox).note(calls.unanswered(request, plugin.machine.seconds))
        self._plugin = plugin
        self.method = type(request).__name__
        self._process = plugin.machine.sandbox.spawn(
            partial(_print_answers, plugin.caller(request))
        )

    def answer_unless_stuck(self, seconds: float) -> Answer | None:
        """Do as `answer` does, but give up as soon as the call does nothing but wait."""
        looks = collections.deque([True] * _LOOKS, _LOOKS)
        for _ in polls(seconds, pause=0):
            if answer := self.answer(_PAUSE):
                return answer
            looks.append(self._plugin.machine.sandbox.call(daemons.is_anything_running))
            if not any(looks):
                break
        return None

    def answer(self, seconds: float) -> Answer | None:
        """Return the plugin's answer, or None if it has given none in so many further seconds."""
        try:
            line = self._process.exchange(b"", seconds)
        except Timeout:
            return None
        if line is None:
            raise Crash(f"Something in the node has killed the caller of {self.method}.")
        return self._plugin.checked(pickle.loads(bytes.fromhex(line.decode())))[0]
