"""Look for harm after a trial of any profile, however the trial has ended."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

from mountgate.errors import (
    DeadMount,
    HungMount,
    SetupError,
    SubjectFailure,
    Unavailable,
    Unsupported,
    Violation,
)
from mountgate.node.observe import dead_mounts

Checker = Callable[[], object]
"""Looks for one kind of harm, and raises a `Violation` if it finds any."""

_CANNOT_LOOK = (SubjectFailure, SetupError, Unavailable, Unsupported, OSError)
_MOST_HANGS = 3
_NOT_ENDINGS = (KeyboardInterrupt, SystemExit, GeneratorExit)


@contextlib.contextmanager
def judged(checkers: Iterable[Checker]) -> Iterator[None]:
    """Run every checker after the block: after a pass, a failed claim, a crash, a hang or an error.

    Harm is raised together with whatever ended the block, so that neither hides the other.
    `checkers` is not read before the block has ended, so a generator can take stock then.
    """
    try:
        with dead_mounts.reported():
            yield
    except _NOT_ENDINGS:
        raise
    except BaseException as ending:  # pytest's skip and fail are no `Exception`.
        if (worse := _outcome(checkers, ending)) and worse is not ending:
            raise worse from None
        raise
    if failure := _outcome(checkers, None):
        raise failure


def check(checkers: Iterable[Checker]) -> None:
    """Run every checker now, and raise all that they find as one failure."""
    with judged(checkers):
        pass


def why_unseen(ending: BaseException) -> str:
    """Return what kept a checker from looking after this ending, if anything did."""
    return str(vars(ending).get("unseen", ""))


def _outcome(checkers: Iterable[Checker], ending: BaseException | None) -> BaseException | None:
    findings, obstacles = _run(checkers)
    known = ending.harm if isinstance(ending, Violation) else ()
    if hung := [finding for finding in findings if isinstance(finding, HungMount)]:
        # That it is dead now is our own doing.
        findings = [hung[0], *(each for each in findings if not isinstance(each, DeadMount))]
    if ending is None:
        outcome = Violation.combined(*findings) if findings else next(iter(obstacles), None)
    elif new := [each for each in findings if not {*each.harm} <= {*known} or each in hung]:
        outcome = _together(new, ending)
    else:
        outcome = ending
    if outcome is not None and obstacles:
        vars(outcome)["unseen"] = str(obstacles[0])
    return outcome


def _run(checkers: Iterable[Checker]) -> tuple[list[Violation], list[BaseException]]:
    findings: list[Violation] = []
    obstacles: list[BaseException] = []
    try:
        for checker in checkers:
            for problem in _problems(checker):
                if isinstance(problem, Violation):
                    findings.append(problem)
                is_hiding = isinstance(problem, DeadMount) and problem.hides_data
                if is_hiding or not isinstance(problem, Violation):
                    obstacles.append(problem)
    except _CANNOT_LOOK as obstacle:  # While stock was being taken.
        obstacles.append(obstacle)
    return findings, obstacles


def _problems(checker: Checker) -> Iterator[Exception]:
    """A mount that has hung is aborted, so the checker gets past it the next time."""
    for _ in range(_MOST_HANGS):
        try:
            with dead_mounts.reported():
                checker()
            return
        except _CANNOT_LOOK as problem:
            yield problem
            if not isinstance(problem, HungMount):
                return
    yield SetupError("Each look for harm has met another mount that hangs.")


def _together(findings: list[Violation], ending: BaseException) -> Violation:
    if isinstance(ending, Violation):
        findings = [*findings, ending]
    elif isinstance(ending, SubjectFailure | SetupError):
        findings = [*findings, Violation(str(ending))]
    merged = Violation.combined(*findings)
    if isinstance(ending, SubjectFailure):
        merged.cause, merged.hazards = ending.cause, ending.hazards
    for note in getattr(ending, "__notes__", ()):
        merged.add_note(note)
    return merged
