"""Reduce a failing node to the hazards that cause its failure."""

from collections.abc import Callable

from mountgate.spec.hazards import HAZARDS, Hazards


def smallest_cause(hazards: Hazards, still_fails: Callable[[Hazards], bool]) -> Hazards:
    """Return hazards that fail in the same way, and of which none can be dropped.

    Single hazards are tried first, since those nodes are the same for every row of the table. The
    answer depends only on the arguments, and not on which rows came before.
    """
    alone = [Hazards(), *(Hazards([name]) for name in hazards)]
    cause = next((each for each in alone if each.is_possible and still_fails(each)), hazards)
    if len(cause) > 1:
        for name in hazards:
            if name in cause and still_fails(fewer := cause.without(name)):
                cause = fewer
    plainest = cause
    for name in cause:
        plainest = _simplified(plainest, name, still_fails)
    return cause if plainest == cause else smallest_cause(plainest, still_fails)


def _simplified(cause: Hazards, name: str, still_fails: Callable[[Hazards], bool]) -> Hazards:
    while (simpler := HAZARDS[name].simpler) and simpler not in cause:
        plainer = Hazards(cause - {name}).plus([simpler])
        if not (plainer.is_possible and still_fails(plainer)):
            break
        cause, name = plainer, simpler
    return cause
