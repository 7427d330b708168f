"""Reduce a failing case to a smallest one that fails in the same way."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from mountgate.trial.combinations import Combination

T = TypeVar("T")
C = TypeVar("C", bound=Combination)


def smallest(case: T, smaller: Callable[[T], Iterable[T]], failing: Callable[[T], T | None]) -> T:
    """Return a case of which no `smaller` one fails in the same way.

    `failing` tries a case. It returns as much of it as the failure needs, or None if the case
    passes or fails in another way. The answer depends on nothing but these arguments.
    """
    start = 0
    while True:
        # What did not help a moment ago is unlikely to now, so it is left for last.
        candidates = [*enumerate(smaller(case))]
        for index, candidate in candidates[start:] + candidates[:start]:
            if (needed := failing(candidate)) is not None:
                case, start = needed, index
                break
        else:
            return case


def smallest_cause(hazards: C, still_fails: Callable[[C], bool]) -> C:
    """Return hazards that fail in the same way, and of which none can be dropped or made plainer.

    Single hazards are tried first, since those cases are the same for every row of a table.
    """
    alone = [type(hazards)(), *(type(hazards)([name]) for name in hazards.suspects)]
    cause = next((each for each in alone if each.is_possible and still_fails(each)), hazards)
    return smallest(cause, type(hazards).smaller, lambda less: less if still_fails(less) else None)
