"""Reduce a failing case to the hazards that cause its failure."""

from collections.abc import Callable
from typing import TypeVar

from mountgate.trial.combinations import Combination

C = TypeVar("C", bound=Combination)


def smallest_cause(hazards: C, still_fails: Callable[[C], bool]) -> C:
    """Return hazards that fail in the same way, and of which none can be dropped.

    Single hazards are tried first, since those cases are the same for every row of the table. The
    answer depends only on the arguments, and not on which rows came before.
    """
    alone = [type(hazards)(), *(type(hazards)([name]) for name in hazards.suspects)]
    cause = next((each for each in alone if each.is_possible and still_fails(each)), hazards)
    if len(cause) > 1:
        for name in hazards:
            if name in cause and still_fails(fewer := cause.without(name)):
                cause = fewer
    plainest = cause
    for name in cause:
        plainest = _simplified(plainest, name, still_fails)
    return cause if plainest == cause else smallest_cause(plainest, still_fails)


def _simplified(cause: C, name: str, still_fails: Callable[[C], bool]) -> C:
    while (simpler := cause.hazards[name].simpler) and simpler not in cause:
        plainer = type(cause)(cause - {name}).plus([simpler])
        if not (plainer.is_possible and still_fails(plainer)):
            break
        cause, name = plainer, simpler
    return cause
