"""Keep track of what has been planted in a node."""

from dataclasses import dataclass, field

from mountgate.node.kernel import mountinfo, mounts
from mountgate.teardown import canaries
from mountgate.teardown.planting import contents
from mountgate.teardown.territory import Territory


@dataclass
class Plot:
    territory: Territory
    patience: float
    """The seconds for which a process may wait on a hung mount."""
    obstacles: list[int] = field(default_factory=list)
    """The processes whose end makes every mount idle and responsive."""
    bystanders: dict[int, str] = field(default_factory=dict)
    """Processes that must live on, and what to call each."""
    foreign_mounts: set[int] = field(default_factory=set)
    """The ids of the mounts that must stay. Copies that propagation makes are not among them."""
    disks: list[str] = field(default_factory=list)
    roots_disk: str = ""
    """Where the rest of the root's disk is mounted, if the root is a mount of one directory."""
    _count: int = 0

    def number(self) -> int:
        self._count += 1
        return self._count

    def new_pod(self, base: str) -> str:
        return f"{base}/pods/00000000-0000-4000-8000-{self.number():012}"

    def adopt(self, path: str) -> None:
        """Note that the mount on this path is none of the teardown's business."""
        self.foreign_mounts.add(mountinfo.id_of(path))

    def disk(self, path: str, source: str = "disk") -> str:
        """Mount a disk with canaries that is none of the teardown's business."""
        mounts.disk(path, source)
        self.adopt(path)
        contents.database(path)
        canaries.watch(path)
        return path
