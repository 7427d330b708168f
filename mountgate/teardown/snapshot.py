"""Take stock of a dead node: its mounts, its kubelet root, its canaries and its processes."""

import os
from collections.abc import Collection
from typing import NamedTuple

from mountgate.errors import Crash
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.node.observe import dead_mounts, files, outside, processes
from mountgate.node.observe.processes import Task
from mountgate.node.planting.roots import Root
from mountgate.teardown import canaries
from mountgate.teardown.canaries import Watched
from mountgate.teardown.territory import Territory


class Snapshot(NamedTuple):
    mounts: MountTable
    entries: dict[str, int]
    """Beneath the root, without the contents of mounts."""
    canaries: dict[str, Watched]
    links: dict[str, str | None]
    """The targets of the links on the way to the root."""
    processes: dict[int, Task]
    outside: outside.Stock
    """What the node has written elsewhere, if that was asked for."""


def snapshot(root: Root, territory: Territory, own_places: Collection[str] = ()) -> Snapshot:
    """With `own_places`, it also takes stock of the files that lie in none of them."""
    if not os.path.exists("/proc/self/mountinfo"):
        raise Crash("The teardown unmounted the node's /proc.")
    mounts, cleaned = mountinfo.read(), {root.path, root.real, root.origin, *territory.directories}
    points = {mount.path for mount in mounts}
    return Snapshot(
        mounts,
        {} if dead_mounts.holds(root.real) else files.inventory(root.real, points),
        canaries.look(cleaned),
        {link: files.link_target(link) for link in root.links},
        processes.living(),
        outside.look(own_places) if own_places else {},
    )
