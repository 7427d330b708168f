"""Find all that is wrong with one workload."""

from collections.abc import Callable, Iterator

from mountgate.commands.replay import standins
from mountgate.commands.replay.checks import (
    claims,
    data,
    hidden,
    image_types,
    intentions,
    mount_points,
    obstacles,
    owners,
    programs,
    references,
    writes,
)
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import Images, WorkloadLayout, WorkloadMount
from mountgate.commands.replay.life import Life
from mountgate.kube.manifest import validate
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Location
from mountgate.kube.manifest.workloads import Workload

_MOST_STARTS = 10
_CHECKS = (programs, writes, mount_points, intentions, hidden, image_types, owners, claims, data)


def _layouts(workload: Workload, inventory: Inventory, images: Images) -> Iterator[WorkloadLayout]:
    """Yield one for each replica that picks other keys by its name."""
    varies = any("subPathExpr" in mount for mount in validate.mounts_of(workload.spec))
    tried = []
    for name in workload.pod_names[: None if varies else 1] or [None]:  # type: ignore[list-item]
        layout = WorkloadLayout(workload, name, inventory, images)
        if (keys := [m.sub_path for m in layout.mounts if m.volume.from_api]) not in tried:
            tried.append(keys)
            yield layout


class WorkloadReplay:
    def __init__(self, start: Callable[[list[WorkloadMount]], Life], is_complete: bool) -> None:
        """`start` takes a pod with these mounts through its life on the node."""
        self.faults: list[WorkloadFault] = []
        self.notices: dict[tuple[Location, str], None] = {}
        self._start, self._is_complete = start, is_complete

    def run(self, workload: Workload, inventory: Inventory, images: Images) -> None:
        for layout in _layouts(workload, inventory, images):
            self.notices |= dict.fromkeys(standins.notices(layout))
            self.faults += references.find(layout, self._is_complete)
            for check in _CHECKS:
                self.faults += check.find(layout)
            self._on_node(layout)

    def _on_node(self, layout: WorkloadLayout) -> None:
        """A mount that keeps a container back is left out of the next try, to hide no other."""
        blocked = obstacles.find(layout)
        self.faults += (fault for faults in blocked.values() for fault in faults)
        without = {*blocked}
        for _ in range(_MOST_STARTS):
            if not (mounts := standins.possible(layout, without)):
                return
            life = self._start(mounts)
            self.faults += life.faults
            if not life.blamed:
                return
            without |= life.blamed
            left_out = ((m.place, f"The mount on {m.path} was not replayed.") for m in life.blamed)
            self.notices |= dict.fromkeys(sorted(left_out))
