"""Look for harm after a trial of any profile, however the trial has ended."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

from mountgate.errors import SetupError, SubjectFailure, Unavailable, Unsupported, Violation

Checker = Callable[[], object]
"""Looks for one kind of harm, and raises a `Violation` if it finds any."""

_CANNOT_LOOK = (SubjectFailure, SetupError, Unavailable, Unsupported, OSError)
_NOT_ENDINGS = (KeyboardInterrupt, SystemExit, GeneratorExit)


@contextlib.contextmanager
def judged(checkers: Iterable[Checker]) -> Iterator[None]:
    """Run every checker after the block: after a pass, a failed claim, a crash, a hang or an error.

    Harm is raised together with whatever ended the block, so that neither hides the other.
    `checkers` is not read before the block has ended, so a generator can take stock then.
    """
    try:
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
    if ending is None:
        outcome = Violation.combined(*findings) if findings else next(iter(obstacles), None)
    elif new := [finding for finding in findings if not {*finding.harm} <= {*known}]:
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
            try:
                checker()
            except Violation as finding:
                findings.append(finding)
            except _CANNOT_LOOK as obstacle:
                obstacles.append(obstacle)
    except _CANNOT_LOOK as obstacle:  # While stock was being taken.
        obstacles.append(obstacle)
    return findings, obstacles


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
