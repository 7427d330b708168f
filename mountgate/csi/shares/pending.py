"""Make a call that may have to wait for a server, and go on meanwhile."""

import pickle
from collections.abc import Callable
from functools import partial

from mountgate.csi.messages import Answer, Request
from mountgate.csi.plugin import Plugin
from mountgate.errors import Crash, Timeout


def _print_answers(call: Callable[[], list[Answer]]) -> None:
    with open(1, "w") as output:
        print(pickle.dumps(call()).hex(), file=output)


class PendingCall:
    def __init__(self, plugin: Plugin, request: Request) -> None:
        self._plugin = plugin
        self.method = type(request).__name__
        self._process = plugin.machine.sandbox.spawn(
            partial(_print_answers, plugin.caller(request))
        )

    def answer(self, seconds: float) -> Answer | None:
        """Return the plugin's answer, or None if it has given none in so many further seconds."""
        try:
            line = self._process.exchange(b"", seconds)
        except Timeout:
            return None
        if line is None:
            raise Crash(f"Something in the node has killed the caller of {self.method}.")
        return self._plugin.checked(pickle.loads(bytes.fromhex(line.decode())))[0]
