"""Judge a writer on updates that are described by their hazards, and find a failure's cause."""

import contextlib
from collections.abc import Callable

from mountgate.errors import Crash, Timeout, Unavailable, Unsupported, Violation
from mountgate.harness.node import Node
from mountgate.harness.stepped_volume import Anomaly, SteppedVolume
from mountgate.spec.shrinking import smallest_cause
from mountgate.spec.updates import Update

Attempts = dict[Update, Violation | None]
"""How a subject has fared in the updates that causes were looked for in."""


def _symptom(failure: Violation) -> object:
    return failure.harm or (failure.kinds if isinstance(failure, Anomaly) else None)


class Updates:
    """Updates a volume as a description says: the `updates` fixture."""

    def __init__(
        self,
        node: Node,
        another: Callable[[], contextlib.AbstractContextManager[Node]],
        attempts: Attempts,
    ) -> None:
        self._node = node
        self._another = another
        self._attempts = attempts

    def judge(self, *hazards: str) -> None:
        """Fail unless every state of updates with these [hazards](hazards.md#updates) is sound.

        A failure is reduced to its smallest cause. Call it once in a scenario.
        """
        update = Update.named(*hazards)
        try:
            failure = self._attempt(self._node, update)
        except (Unavailable, Unsupported) as lack:
            # The other hazards are still tried, but a pass would claim more than was shown.
            if isinstance(lack, Unavailable):
                self.judge(*update.without(lack.hazard))
            elif lack.feature == "fs-group":
                self.judge(*update.without(update.of("group")))
            raise
        if failure:
            raise self._reduced(update, failure)

    def _attempt(self, node: Node, update: Update) -> Violation | None:
        try:
            with node.harm_judged():
                SteppedVolume(node, update).judge()
        except Violation as failure:
            return failure.with_traceback(None)
        return None

    def _reduced(self, update: Update, whole: Violation) -> Violation:
        def still_fails(fewer: Update) -> bool:
            if fewer not in self._attempts:
                self._attempts[fewer] = None
                unknown = (Unavailable, Unsupported, Crash, Timeout)
                with contextlib.suppress(*unknown), self._another() as node:
                    self._attempts[fewer] = self._attempt(node, fewer)
            again = self._attempts[fewer]
            return again is not None and _symptom(again) == _symptom(whole)

        self._attempts[update] = whole
        cause = smallest_cause(update, still_fails)
        shown = self._attempts[cause] or whole
        reduced = Violation(str(shown), mounts=shown.mounts, files=shown.files, harm=whole.harm)
        reduced.hazards = cause.phrases or ["no hazard at all"]
        return reduced
