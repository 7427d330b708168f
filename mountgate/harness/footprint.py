"""Compare what lies under the kubelet root with what lay there before."""

from typing import NamedTuple

from mountgate.errors import Violation
from mountgate.harness import differences
from mountgate.kernel.mountinfo import MountTable


class Footprint(NamedTuple):
    """What lies under the kubelet root."""

    entries: dict[str, int]
    mounts: MountTable

    def growth_since(self, before: "Footprint") -> Violation | None:
        grown = {
            "mounts": len(self.mounts) - len(before.mounts),
            "entries": len(self.entries) - len(before.entries),
            "bytes": sum(self.entries.values()) - sum(before.entries.values()),
        }
        for unit, amount in grown.items():
            if amount > 0:
                changed = sorted(self.entries.items() - before.entries.items())
                return Violation(
                    f"The kubelet root has leaked {unit}: {amount} more than at first.",
                    mounts=differences.of_mounts(before.mounts, self.mounts),
                    files=[f"+ {path}" for path, _ in changed],
                )
        return None
