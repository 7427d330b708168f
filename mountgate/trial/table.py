"""Judge a case that is described by its hazards, and find the hazards that cause its failure."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Generic, TypeVar

from mountgate.errors import PLAIN, SubjectFailure, Unavailable, Unsupported
from mountgate.trial.combinations import Combination
from mountgate.trial.on_trial import NodeOnTrial
from mountgate.trial.shrinking import smallest_cause
from mountgate.trial.trial import Act, Trial

C = TypeVar("C", bound=Combination)
Lack = Unavailable | Unsupported


class Table(Generic[C]):
    """The base of a fixture that judges the rows of a table. A subclass says how to `_act`."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._shown: Act | None = None
        trial.reopened = self.reopened
        self._demand: object = None
        """What is asked of the subject, if that is not always the same."""

    @contextlib.contextmanager
    def reopened(self) -> Iterator[NodeOnTrial | None]:
        """Make again the smallest node that failed, or else the last, and let the subject act."""
        with self._trial.another() as trial:
            if self._shown:
                with contextlib.suppress(SubjectFailure, Unavailable, Unsupported):
                    self._shown(trial)
            yield trial.nodes[-1] if trial.nodes else None

    def _act(self, hazards: C, trial: Trial) -> None:
        """Make a node with these hazards, and have the subject act. Raise what goes wrong."""
        raise NotImplementedError

    def _show(self, hazards: C, trial: Trial) -> None:
        """Bring a node to the state in which it is `reopened`."""
        self._act(hazards, trial)

    def _to_leave_out(self, lack: Lack, hazards: C) -> str:
        """Return the hazard that cannot be tried for this lack, if there is one."""
        return lack.hazard if isinstance(lack, Unavailable) else ""

    def _judge(self, hazards: C) -> None:
        self._shown = partial(self._show, hazards)
        try:
            failure = self._trial.attempt(partial(self._act, hazards))
        except (Unavailable, Unsupported) as lack:
            # The other hazards are still tried, but a pass would claim more than was shown.
            if (name := self._to_leave_out(lack, hazards)) in hazards:
                self._judge(hazards.without(name))
            raise
        if failure and failure.cause == "timeout":  # Each smaller case might take as long again.
            raise failure
        if failure:
            raise self._reduced(hazards, failure)

    def _outcome(self, case: object, act: Act) -> SubjectFailure | Lack | None:
        """Try a small case, unless some trial of this run already has."""

        def attempt() -> SubjectFailure | Lack | None:
            try:
                return self._trial.another().attempt(act)
            except (Unavailable, Unsupported) as lack:
                return lack.with_traceback(None)

        return self._trial.memory.shared((case, self._demand), attempt)

    def _failure(self, hazards: C) -> SubjectFailure | None:
        outcome = self._outcome(hazards, partial(self._act, hazards))
        return outcome if isinstance(outcome, SubjectFailure) else None

    def _cause(self, hazards: C, whole: SubjectFailure) -> C:
        return smallest_cause(hazards, lambda less: less == hazards or self._fails(less, whole))

    def _fails(self, hazards: C, like: SubjectFailure) -> bool:
        return (failure := self._failure(hazards)) is not None and failure.symptom == like.symptom

    def _reduced(self, hazards: C, whole: SubjectFailure) -> SubjectFailure:
        cause = self._cause(hazards, whole)
        return self._explained(whole, cause, whole if cause == hazards else self._failure(cause))

    def _explained(
        self, whole: SubjectFailure, cause: C, smallest: SubjectFailure | None
    ) -> SubjectFailure:
        """Give the evidence of the smallest case, and all the harm that the whole one showed."""
        self._shown = partial(self._show, cause)
        self._trial.smallest_case = (cause, self._demand), partial(self._act, cause)
        failure = (smallest or whole).copy(whole.harm)
        failure.cause, failure.unseen = whole.cause, whole.unseen
        failure.hazards = cause.phrases or [PLAIN]
        self._trial.traits = cause.traits
        return failure
