"""Find all that is wrong with one workload."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mountgate.commands.replay import standins
from mountgate.commands.replay.checks import (
    intentions,
    mount_points,
    obstacles,
    programs,
    references,
)
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadLayout
from mountgate.commands.replay.life import Life
from mountgate.commands.replay.standins import StandIn
from mountgate.harness import Node
from mountgate.kube.manifest import validate
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Location
from mountgate.kube.manifest.workloads import Workload

_MOST_STARTS = 10


class Stage(NamedTuple):
    """Where pods are replayed."""

    node: Node
    has_ids: bool
    is_known: bool
    """It is the default model, which is not itself under test."""


def _layouts(workload: Workload, inventory: Inventory) -> Iterator[WorkloadLayout]:
    """Yield one for each replica that picks other keys by its name."""
    containers = validate.containers_of(workload.spec)
    varies = any("subPathExpr" in mount for c in containers for mount in c.entries("volumeMounts"))
    tried = []
    for name in workload.pod_names[: None if varies else 1] or [None]:  # type: ignore[list-item]
        layout = WorkloadLayout(workload, name, inventory)
        if (keys := [m.sub_path for m in layout.mounts() if m.volume.from_api]) not in tried:
            tried.append(keys)
            yield layout


class WorkloadReplay:
    def __init__(self, stage: Callable[[], Stage], cycles: int, is_complete: bool) -> None:
        self.faults: list[WorkloadFault] = []
        self.notices: dict[tuple[Location, str], None] = {}
        self._stage, self._cycles, self._is_complete = stage, cycles, is_complete

    def run(self, workload: Workload, inventory: Inventory) -> None:
        for layout in _layouts(workload, inventory):
            self.notices |= dict.fromkeys(standins.notices(layout))
            self.faults += references.find(layout, self._is_complete)
            for check in (programs, mount_points, intentions):
                self.faults += check.find(layout)
            self._on_node(layout)

    def _on_node(self, layout: WorkloadLayout) -> None:
        """A mount that keeps a container back is left out of the next try, to hide no other."""
        blocked = obstacles.find(layout)
        self.faults += (fault for faults in blocked.values() for fault in faults)
        without = {*blocked}
        for _ in range(_MOST_STARTS):
            if all(mount in without for mount in layout.mounts()):
                return
            node, has_ids, is_known = self._stage()
            if not (stand_in := StandIn(layout, without, node.scratch, has_ids)).mounts:
                return
            (life := Life(node, stand_in, is_known)).run(self._cycles)
            self.faults += life.faults
            if not life.blamed:
                return
            without |= life.blamed
            left_out = ((m.place, f"The mount on {m.path} was not replayed.") for m in life.blamed)
            self.notices |= dict.fromkeys(sorted(left_out))
