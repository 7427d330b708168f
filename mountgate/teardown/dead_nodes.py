"""Judge a teardown on a node that is described by its hazards, and find the cause of a failure."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from mountgate.errors import Crash, Harm, Timeout, Unavailable, Unsupported, Violation
from mountgate.teardown.dead_node import PATIENCE, DeadNode
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.planting import proof
from mountgate.trial.attempts import Attempts
from mountgate.trial.shrinking import smallest_cause

_KNOWN_TO_BLOCK = 0.1
"""The patience with a hung mount, once a teardown has been seen to wait on one without end."""
_MOST_UNMASKINGS = 4


class Failure(NamedTuple):
    symptom: str
    """A kind of harm, or the name of the check that failed."""
    error: Violation | Crash | Timeout

    @property
    def harm(self) -> tuple[Harm, ...]:
        return self.error.harm if isinstance(self.error, Violation) else ()


class Attempt(NamedTuple):
    failure: Failure | None
    changed_root: bool
    deleted: list[str]


class DeadNodes:
    """Builds dead nodes from their descriptions: the `dead_nodes` fixture."""

    def __init__(
        self,
        build: Callable[[Hazards], contextlib.AbstractContextManager[DeadNode]],
        attempts: Attempts[Attempt],
    ) -> None:
        self._build = build
        self._attempts = attempts
        self._judges_status = True
        self._shown = Hazards()
        self.deleted: list[str] = []
        """What the teardown has deleted outside its own places, in the nodes asked for."""

    def judge(self, *hazards: str, exit_status: bool = True) -> None:
        """Fail unless the teardown copes with these [hazards](hazards.md#dead-nodes).

        A failure is reduced to its smallest cause. The `exit_status` must tell the truth.
        """
        self._judges_status = exit_status
        wanted = Hazards.named(*hazards)
        try:
            self._judge(wanted)
        except Unavailable as lack:
            # The other hazards are still tried, but a pass would claim more than was shown.
            self.judge(*wanted.without(lack.hazard), exit_status=exit_status)
            raise

    @contextlib.contextmanager
    def reopened(self) -> Iterator[DeadNode]:
        """Yield the smallest node that failed, or else the last, after one run of the teardown."""
        with self._planted(self._shown) as node:
            with contextlib.suppress(Violation, Crash, Timeout):
                node.unjudged_teardown()
            yield node

    def _judge(self, hazards: Hazards) -> None:
        self._shown = hazards
        failure, changed_root, deleted = self._attempt(hazards)
        self.deleted = list(dict.fromkeys([*self.deleted, *deleted]))
        if "elsewhere" in hazards and not changed_root and not self._follows_variable():
            raise Unsupported("It changes nothing in a root that is elsewhere.", "$KUBELET_ROOT")
        if failure is None:
            return
        if failure.error.cause == "timeout":  # Each smaller node might take as long again.
            raise failure.error
        hazards, failure = self._harm_behind(hazards, failure) or (hazards, failure)
        cause = self._cause(hazards, failure)
        self._shown = cause
        error = _explained(self._remembered(cause).failure or failure, failure, cause)
        if isinstance(error, Violation):
            error.harm_is_strict = _may_be_plain_umounts(hazards, failure)
        raise error

    def _follows_variable(self) -> bool:
        return self._remembered(Hazards(["elsewhere"])).changed_root

    def _cause(self, hazards: Hazards, failure: Failure) -> Hazards:
        def still_fails(fewer: Hazards) -> bool:
            if fewer == hazards:
                return True
            try:
                again = self._remembered(fewer).failure
            except Unavailable:
                return False
            return again is not None and again.symptom == failure.symptom

        return smallest_cause(hazards, still_fails)

    def _harm_behind(self, hazards: Hazards, failure: Failure) -> tuple[Hazards, Failure] | None:
        """Find harm that rejects at every level, by taking away the hazards that may hide it."""
        for _ in range(_MOST_UNMASKINGS):
            if _may_be_plain_umounts(hazards, failure):
                hazards = hazards.without("shared-rbind")
            elif failure.harm or failure.error.cause == "timeout":
                break
            elif cause := self._cause(hazards, failure):
                hazards = hazards.without(list(cause)[-1])
            else:
                break
            if (next_failure := self._remembered(hazards).failure) is None:
                return None
            failure = next_failure
        rejects = failure.harm and not _may_be_plain_umounts(hazards, failure)
        return (hazards, failure) if rejects else None

    def _remembered(self, hazards: Hazards) -> Attempt:
        case = [*hazards, f"status judged: {self._judges_status}"]
        return self._attempts.remembered(case, partial(self._attempt, hazards))

    @contextlib.contextmanager
    def _planted(self, hazards: Hazards) -> Iterator[DeadNode]:
        patience, hung = PATIENCE, Hazards(["hung-fuse"])
        if hazards > hung and (failure := self._remembered(hung).failure):
            patience = _KNOWN_TO_BLOCK if failure.symptom == "blocked" else PATIENCE
        with self._build(hazards) as node:
            node.call(proof.of_root, node.root, hazards)
            node.plant(*hazards, patience=patience)
            yield node

    def _attempt(self, hazards: Hazards) -> Attempt:
        with self._planted(hazards) as node:
            changes: list[bool] = []
            failures = list(self._failures(node, hazards, changes))
            worst = max(failures, key=lambda failure: bool(failure.harm), default=None)
            if worst:
                worst.error.__traceback__ = None  # It would keep every snapshot alive.
                worst.error.add_note(node.output())
                for refusal in dict.fromkeys(node.refusals):
                    worst.error.add_note(f"--- it reported: {refusal}")
        unblamed = "elsewhere" in hazards and changes and not any(changes)
        failure = None if unblamed and len(hazards) == 1 else worst
        return Attempt(failure, not unblamed, node.deleted)

    def _failures(self, node: DeadNode, hazards: Hazards, changes: list[bool]) -> Iterator[Failure]:
        """Run the teardown, and once more with nothing in its way if the root is not clean."""
        for is_retry in (False, True):
            try:
                result = node.teardown()
            except Violation as error:
                yield Failure(error.harm[0] if error.harm else "left running", error)
                return
            except (Crash, Timeout) as error:
                yield Failure(type(error).__name__, error)
                return
            changes.append(result.changed_root)
            checks = {"blocked": node.assert_never_blocked}
            if not hazards.may_refuse and (is_retry or not hazards.stops):
                checks["not clean"] = result.assert_clean
            if self._judges_status:
                checks["dishonest"] = result.assert_honest
            for symptom, check in checks.items():
                try:
                    check()
                except Violation as error:
                    yield Failure(symptom, _in_retry(error) if is_retry else error)
            if result.is_clean:
                return
            node.release()


def _may_be_plain_umounts(hazards: Hazards, failure: Failure) -> bool:
    """A plain `umount` inside a shared bind reaches the original too, which is only strict."""
    return "shared-rbind" in hazards and failure.harm == ("bystander",)


def _in_retry(error: Violation) -> Violation:
    message = f"In a second run, with nothing in its way: {error}"
    return Violation(message, mounts=error.mounts, files=error.files)


def _explained(smallest: Failure, whole: Failure, cause: Hazards) -> Exception:
    """Give the evidence of the smallest node, and all the harm that the whole node showed."""
    error: Violation | Crash | Timeout = type(smallest.error)(str(smallest.error))
    if isinstance(smallest.error, Violation) and isinstance(whole.error, Violation):
        error = smallest.error.copy(whole.error.harm)
    for note in getattr(smallest.error, "__notes__", ()):
        error.add_note(note)
    error.unseen = whole.error.unseen
    error.hazards = cause.phrases or ["no hazard at all"]
    return error
