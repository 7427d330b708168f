"""Choose the layout of the kubelet root that a dead node's hazards ask for."""

from mountgate.node.planting.roots import ODD_NAMES, Layout, RootDisk, RootPlan
from mountgate.node.sandbox.layout import DISKS
from mountgate.teardown.hazards import Hazards

ODD_SOURCES = {
    "remote-source": "10.0.0.7:/export",
    "spaced-source": "//nas/my share - 1",
    "empty-source": "",
}

_LAYOUTS = {
    "": Layout.PLAIN,
    "mounted-root": Layout.MOUNT,
    "tmpfs-root": Layout.TMPFS,
    "bound-root": Layout.BIND,
    "self-bound-root": Layout.SELF_BIND,
    "linked-root": Layout.LINK,
}


def plan_for(hazards: Hazards) -> RootPlan:
    layout = _LAYOUTS.get(hazards.of("root")) or Layout(hazards.of("root"))
    name = ODD_NAMES.get(hazards.of("root name"), "")
    elsewhere = f"{DISKS}/other/{name or 'node'}/kubelet" if "elsewhere" in hazards else None
    source = ODD_SOURCES.get(hazards.of("source")) if "same-disk" in hazards else None
    has_volumes = not hazards.isdisjoint({"same-disk", "same-disk-neighbour"})
    return RootPlan(layout, RootDisk(name, source, has_volumes), elsewhere)


def hazards_of(layout: Layout) -> Hazards:
    """Return the hazards that ask for this layout."""
    if layout is Layout.SPACED:
        return Hazards(["linked-root", "spaced-root"])
    roots = (Hazards([name]) for name in Hazards.dimensions["root"])
    return next((each for each in roots if plan_for(each).layout is layout), Hazards())
