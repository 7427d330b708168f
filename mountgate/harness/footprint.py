"""Compare what lies under the kubelet root with what lay there before."""

from collections import Counter
from typing import NamedTuple

from mountgate.errors import Violation
from mountgate.harness import differences
from mountgate.kernel.mountinfo import MountTable


class Footprint(NamedTuple):
    """What lies under the kubelet root."""

    entries: dict[str, int]
    mounts: MountTable

    @property
    def totals(self) -> Counter[str]:
        sizes = self.entries.values()
        return Counter(mounts=len(self.mounts), entries=len(sizes), bytes=sum(sizes))

    def exceeds(self, limits: Counter[str]) -> bool:
        return bool(self.totals - limits)

    def growth_since(self, before: "Footprint") -> Violation:
        """Describe how it has grown."""
        unit, amount = next(iter((self.totals - before.totals).items()))
        changed = sorted(self.entries.items() - before.entries.items())
        return Violation(
            f"The kubelet root has leaked {unit}: {amount} more than at first.",
            mounts=differences.of_mounts(before.mounts, self.mounts),
            files=[f"+ {path}" for path, _ in changed],
        )
