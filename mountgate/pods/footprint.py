"""Compare what lies under the kubelet root with what lay there before."""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from mountgate.errors import Violation
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.trial import differences

_TEMPORARY_SECONDS = 0.05
"""How long an agent's own temporary file may stay before it counts as growth."""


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
