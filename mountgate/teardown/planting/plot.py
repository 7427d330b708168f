"""Keep track of what has been planted in a node."""

from dataclasses import dataclass, field

from mountgate.node.kernel import mountinfo
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.teardown import canaries
from mountgate.teardown.planting import contents
from mountgate.teardown.territory import Territory


def canary(directory: str) -> None:
    """Fill a directory with files that must survive, and watch them."""
    apply(*contents.database(directory))
    canaries.watch(directory)


@dataclass
class Plot:
    territory: Territory
    abort_after: float
    """The seconds for which a process may wait on a hung mount."""
    obstacles: list[int] = field(default_factory=list)
    """The processes that keep a mount busy or hung."""
    under_loops: list[str] = field(default_factory=list)
    """The mounts that are busy until a loop device is detached from them."""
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

    def adopt(self, *paths: str) -> None:
        """Note that a teardown must leave the mounts on these paths alone."""
        table = mountinfo.read()
        self.foreign_mounts.update(table.holding(path).id for path in paths)

    def disk(self, path: str, source: str = "disk") -> str:
        """Mount a disk with files, all of which a teardown must leave alone."""
        apply(op.disk(path, source))
        self.adopt(path)
        canary(path)
        return path
