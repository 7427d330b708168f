"""Try a failing case a second time, to name its culprit and to write its reproducer.

A case that passes is never examined, and so pays for neither.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mountgate.trial.reproducers import Reproducer


class Questions(NamedTuple):
    """What is wanted of an examination."""

    culprit: bool = True
    reproducer: bool = False


class Examination(NamedTuple):
    culprit: Sequence[str] = ()
    reproducer: Reproducer | None = None


def of(ending: BaseException | None) -> Examination | None:
    """Return what was found out about this failure, if its trial was an examination."""
    return vars(ending).get("examination") if ending else None


def attach(failure: BaseException, examination: Examination) -> None:
    vars(failure)["examination"] = examination
