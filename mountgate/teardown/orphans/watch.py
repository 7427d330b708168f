"""Have a node come back to orphans that have hazards, and look for harm to them."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from mountgate.errors import BystanderTouched
from mountgate.node.observe import processes
from mountgate.node.planting.roots import Root
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.orphans import planting
from mountgate.teardown.orphans.planting import Orphans
from mountgate.teardown.result import TeardownResult
from mountgate.teardown.snapshot import Snapshot, snapshot
from mountgate.text import first_of
from mountgate.trial import harm

if TYPE_CHECKING:
    from mountgate.pods.node import Node
    from mountgate.pods.pod import Pod

_NUMBERS = 100
"""More than one planting takes for the names of its pods and disks."""


@contextlib.contextmanager
def orphaned(pod: "Pod", hazards: Hazards) -> Iterator[None]:
    """Do as `beside` does with two orphans that have these hazards, and then remove them."""
    first_number = _NUMBERS * next(pod.node.plantings)
    plant = partial(planting.plant, hazards=hazards, first_number=first_number)
    with beside(pod, plant, are_removed=True):
        yield


@contextlib.contextmanager
def beside(
    pod: "Pod", plant: Callable[[Root], Orphans], are_removed: bool = False
) -> Iterator[Orphans]:
    """Plant orphans and delete a pod while the agent is down. No harm may come to them, from the
    agent's start to the end of the block."""
    node, call = pod.node, pod.node.sandbox.call
    node.machine.stop_agent(kill=False)
    plot = call(plant, node.root)
    before = call(snapshot, node.root, plot.territory)

    def checkers() -> Iterator[harm.Checker]:
        yield from _checkers(node, plot, before)
        if are_removed:
            call(planting.remove, plot)

    with harm.judged(checkers()):
        pod.delete()
        node.machine.start_agent()
        node.sync()
        yield plot
    if plot.lacks:  # The other hazards were tried, but a pass would claim more than was shown.
        raise plot.lacks[0]


def _checkers(node: "Node", plot: Orphans, before: Snapshot) -> list[harm.Checker]:
    node.sandbox.call(processes.settle, plot.bystanders)
    after = node.sandbox.call(snapshot, node.root, plot.territory)
    result = TeardownResult(
        plot.territory, before, after, True, bystanders=plot.bystanders, culprit="The node"
    )

    def assert_foreign_mounts_stay() -> None:
        left = {(mount.id, mount.path) for mount in after.mounts}
        foreign = (mount for mount in before.mounts if mount.id in plot.foreign_mounts)
        if gone := [mount.path for mount in foreign if (mount.id, mount.path) not in left]:
            raise BystanderTouched(
                f"The node unmounted {first_of(gone)}, which was not its own.",
                mounts=[f"- {path}" for path in gone],
            )

    return [
        result.assert_no_data_lost,
        assert_foreign_mounts_stay,
        result.assert_same_access,
        result.assert_bystanders_live,
    ]
