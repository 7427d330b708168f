"""Compare a volume with what a clean publish has left in one."""

from dataclasses import dataclass, field
from functools import cached_property

from mountgate.csi.publications import Content, Contents
from mountgate.csi.source import CsiSource
from mountgate.errors import Violation


@dataclass
class CleanPublish:
    """What a plugin's volume holds after a publish that nothing has disturbed."""

    source: CsiSource
    files: Contents = field(default_factory=dict)
    is_writable: bool = False
    is_in_memory: bool = False
    is_staged: bool = False
    fstype: str = ""
    data_disk: str | None = None
    """Where the node has mounted the filesystem that the volume is a part of."""
    fault: Violation | None = None
    """The plugin said OK, and had mounted nothing, or not the volume's disk."""

    @cached_property
    def further_publishes(self) -> list[Contents]:
        """Further clean publishes, which show what differs by pod, by time or by call."""
        return []

    def _varies(self, name: str, now: Content | None) -> bool:
        if now is None:
            return any(name not in each for each in self.further_publishes)
        others = (each[name] for each in self.further_publishes if name in each)
        return now.size > 0 and any(each != self.files[name] and each.size for each in others)

    def difference(self, seen: Contents) -> tuple[str, str] | None:
        """Return a file that is not as a clean publish leaves it, and how."""
        for name, expected in self.files.items():
            now = seen.get(name)
            if now != expected and not (len(seen) >= len(self.files) and self._varies(name, now)):
                if now is None:
                    return name, "is missing"
                return name, "has different content" if now.size else "is empty"
        return None
