"""Compare what lies under the kubelet root with what lay there before."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from mountgate.errors import Violation
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.trial import differences

_TEMPORARY_SECONDS = 0.05
"""How long an agent's own temporary file may stay before it counts as growth."""
_MOST_WARM_UPS = 32


class Footprint(NamedTuple):
    """What lies under the kubelet root."""

    entries: dict[str, int]
    mounts: MountTable

    @property
    def totals(self) -> Counter[str]:
        sizes = self.entries.values()
        return Counter(mounts=len(self.mounts), entries=len(sizes), bytes=sum(sizes))

    def growth_since(self, before: "Footprint") -> Violation:
        """Describe how it has grown."""
        unit, amount = next(iter((self.totals - before.totals).items()))
        changed = sorted(self.entries.items() - before.entries.items())
        return Violation(
            f"The kubelet root has leaked {unit}: it holds {amount} more than at first.",
            mounts=differences.of_mounts(before.mounts, self.mounts),
            files=[f"+ {path}" for path, _ in changed],
        )


def beyond(measure: Callable[[], Footprint], limits: Counter[str]) -> Footprint | None:
    """Return the footprint if one of its totals is over its limit, and stays there."""
    deadline = time.monotonic() + _TEMPORARY_SECONDS
    while (now := measure()).totals - limits:
        if time.monotonic() > deadline:
            return now
    return None


def assert_no_more_entries(measure: Callable[[], Footprint], before: Footprint) -> None:
    if grown := beyond(measure, before.totals + Counter(bytes=sys.maxsize)):
        raise grown.growth_since(before)


def steady(measure: Callable[[], Footprint], update: Callable[[int], object]) -> Footprint:
    """Update until that adds no entry, and return the largest footprint."""
    update(0)
    largest = measure()
    for number in range(1, _MOST_WARM_UPS):
        update(number)
        if len((now := measure()).entries) <= len(largest.entries):
            break
        largest = now
    return largest
