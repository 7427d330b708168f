"""Have a node come back to orphans that have hazards, and judge what it does to them."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mountgate.errors import BystanderTouched
from mountgate.harness.teardown_result import TeardownResult
from mountgate.observe.snapshot import snapshot
from mountgate.planting import orphans
from mountgate.spec.hazards import Hazards
from mountgate.spec.territory import Territory

if TYPE_CHECKING:
    from mountgate.harness.pod import Pod

_NUMBERS = 20
"""More than one planting takes for the names of its pods and disks."""


@contextlib.contextmanager
def orphaned(pod: "Pod", hazards: Hazards) -> Iterator[None]:
    node, call = pod.node, pod.node.sandbox.call
    territory = Territory(node.root.real, node.root.origin)
    with node.stopped():
        plot = call(orphans.plant, territory, hazards, _NUMBERS * next(node.plantings))
        before = call(snapshot, node.root, territory)
        pod.delete()

    def judge() -> None:
        after = call(snapshot, node.root, territory)
        call(orphans.remove, plot)
        result = TeardownResult(territory, before, after, succeeded=True, culprit="The node")
        result.assert_no_data_lost()
        result.assert_same_access()
        lost = plot.foreign_mounts - {mount.id for mount in after.mounts}
        for mount in (mount for mount in before.mounts if mount.id in lost):
            raise BystanderTouched(f"The node unmounted {mount.path}, which was not its own.")

    try:
        yield
    except AssertionError:
        judge()  # No other failure may hide harm.
        raise
    judge()
