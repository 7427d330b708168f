"""Judge a writer on updates that are described by their hazards, and find a failure's cause."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mountgate.errors import SubjectFailure, Unavailable, Unsupported, Violation
from mountgate.pods.node import Node
from mountgate.trial.attempts import Attempts
from mountgate.trial.shrinking import smallest_cause
from mountgate.writer.hazards import Update
from mountgate.writer.stepped_volume import Anomaly, SteppedVolume


class Failure(NamedTuple):
    symptom: object
    """The kinds of harm, or else of anomaly."""
    error: Violation


class Updates:
    """Updates a volume as a description says: the `updates` fixture."""

    def __init__(
        self,
        node: Node,
        another: Callable[[], contextlib.AbstractContextManager[Node]],
        attempts: Attempts[Failure | None],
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
            if isinstance(lack, Unavailable) and lack.hazard in update:
                self.judge(*update.without(lack.hazard))
            elif isinstance(lack, Unsupported) and lack.feature == "fs-group":
                self.judge(*update.without(update.of("group")))
            raise
        if failure:
            raise self._reduced(update, failure)

    def _attempt(self, node: Node, update: Update) -> Failure | None:
        try:
            with node.harm_judged():
                SteppedVolume(node, update).judge()
        except Violation as error:
            if error.cause != "assertion":  # Harm after a hang: every smaller case could hang too.
                raise
            kinds = error.kinds if isinstance(error, Anomaly) else None
            return Failure(error.harm or kinds, error.copy(error.harm))
        return None

    def _on_another_node(self, update: Update) -> Failure | None:
        with contextlib.suppress(Unavailable, Unsupported, SubjectFailure), self._another() as node:
            return self._attempt(node, update)
        return None

    def _reduced(self, update: Update, whole: Failure) -> Violation:
        def failure_of(fewer: Update) -> Failure | None:
            if fewer == update:
                return whole
            return self._attempts.remembered(fewer, partial(self._on_another_node, fewer))

        def still_fails(fewer: Update) -> bool:
            return (again := failure_of(fewer)) is not None and again.symptom == whole.symptom

        cause = smallest_cause(update, still_fails)
        reduced = (failure_of(cause) or whole).error.copy(whole.error.harm)
        reduced.unseen = whole.error.unseen
        reduced.hazards = cause.phrases or ["no hazard at all"]
        return reduced
