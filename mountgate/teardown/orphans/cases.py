"""Deal the hazards of dead nodes out to a few live nodes, each of which has many orphans.

A live node is slow to start, and orphans are independent. So one node takes the volumes of dozens
of dead nodes, each in a pod of its own.
"""

from collections.abc import Iterable
from typing import NamedTuple

from mountgate.node.planting.roots import RootPlan
from mountgate.teardown.hazards import ROOT_DIMENSIONS, VOLUME_DIMENSIONS, Hazards
from mountgate.teardown.planting.root import plan_for

_ALL = Hazards(Hazards.hazards)
VOLUME_HAZARDS = Hazards(_ALL.all_of(*VOLUME_DIMENSIONS))

APART = (
    *("in-empty-dir", "shared-rbind", "hung-fuse", "bytes", "empty-source", "empty-source-beside"),
    *("stacked", "many-pods", "raw-volume", "raw-loop"),
)
"""Each gets a node to itself. The first six often cause a failure that would hide all others, the
next two make every read of the mount table slow, and the last two need root."""


class OrphanNode(NamedTuple):
    hazards: Hazards
    """Of the root, and of what lies around the orphans."""
    orphans: tuple[Hazards, ...]
    """Of each orphan's volume."""

    @classmethod
    def like(cls, dead_node: Hazards) -> "OrphanNode":
        """Return the node with one orphan that has the hazards of this dead node."""
        return cls(Hazards(dead_node - VOLUME_HAZARDS), (Hazards(dead_node & VOLUME_HAZARDS),))

    @property
    def root_plan(self) -> RootPlan:
        """How its root is laid out. A volume from the root's disk needs room beside it."""
        shares_disk = any("same-disk" in orphan for orphan in self.orphans)
        return plan_for(self.hazards.plus(["same-disk"]) if shares_disk else self.hazards)

    def halves(self) -> list["OrphanNode"]:
        """Return it with each half of its orphans, if it has several."""
        middle = len(self.orphans) // 2
        parts = (self.orphans[:middle], self.orphans[middle:])
        return [OrphanNode(self.hazards, part) for part in parts] if middle else []

    @property
    def is_strict(self) -> bool:
        return any(each.why_strict for each in (self.hazards, *self.orphans))


def _surroundings() -> dict[str, Hazards]:
    """Return a node for each hazard of the root, and spread the other hazards of a node on them."""
    nodes = {"plain-root": Hazards()}
    for name in _ALL.all_of(*ROOT_DIMENSIONS):
        alone = Hazards([name])
        nodes[name] = alone if alone.is_possible else alone.plus(["linked-root"])
    for name, hazard in Hazards.hazards.items():
        if name in nodes or name in VOLUME_HAZARDS or name in APART:
            continue
        fitting = [
            id
            for id, node in nodes.items()
            if bool(node.why_strict) == bool(hazard.strict) and node.plus([name]).is_possible
        ]
        id = min(fitting, key=lambda id: len(nodes[id]), default=name)
        nodes[id] = nodes.get(id, Hazards()).plus([name])
    return nodes


def _volume_of(dead_node: Hazards) -> Hazards:
    volume = Hazards((dead_node & VOLUME_HAZARDS).difference(APART))
    # The root's own disk is shared by all the orphans, so none can choose its source.
    return Hazards(volume.difference(volume.all_of("source"))) if "same-disk" in volume else volume


def nodes_for(dead_nodes: Iterable[Hazards]) -> dict[str, OrphanNode]:
    """Return, by id, nodes that have every hazard of a node, and these dead nodes' volumes."""
    nodes = _surroundings()
    orphans: dict[str, list[Hazards]] = {id: [] for id in nodes}
    roots = {_volume_of(dead_node): dead_node.of("root") for dead_node in dead_nodes}
    by_level: dict[bool, list[str]] = {False: [], True: []}
    for id, node in nodes.items():
        by_level[bool(node.why_strict)].append(id)
    for volume, root in roots.items():
        alike = by_level[bool(volume.why_strict)]
        same_root = [id for id in alike if nodes[id].of("root") == root]
        orphans[min(same_root or alike, key=lambda id: len(orphans[id]))].append(volume)
    return {id: OrphanNode(node, tuple(orphans[id])) for id, node in nodes.items()}
