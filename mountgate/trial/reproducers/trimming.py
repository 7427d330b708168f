"""Leave out of a script what its fault does not need, at a bounded cost."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

_MOST_TRIES = 60
_MOST_SECONDS = 60


class Budget:
    """What may be spent on trying scripts for one failure, besides the last run."""

    def __init__(self) -> None:
        self._tries, self._end = _MOST_TRIES, time.monotonic() + _MOST_SECONDS

    def take(self) -> bool:
        """Count a try, and tell whether there was one left."""
        self._tries -= 1
        return self._tries >= 0 and time.monotonic() < self._end


def fewest(items: Sequence[T], suffices: Callable[[list[T]], bool]) -> list[T]:
    """Drop all the items, or else halves, quarters and so on, for as long as the rest suffices."""
    kept, size = list(items), len(items)
    while kept and size:
        start = 0
        while start < len(kept):
            if suffices(rest := kept[:start] + kept[start + size :]):
                kept = rest
            else:
                start += size
        size = 0 if size == 1 else (min(size, len(kept)) + 1) // 2
    return kept
