"""Give a live node orphans that have hazards, and look for harm to them."""

import contextlib
from collections.abc import Callable, Iterator

from mountgate.errors import BystanderTouched
from mountgate.node.observe import processes
from mountgate.node.planting.roots import Root
from mountgate.teardown.orphans import planting
from mountgate.teardown.orphans.planting import Orphans
from mountgate.teardown.result import TeardownResult
from mountgate.teardown.snapshot import Snapshot, snapshot
from mountgate.text import first_of
from mountgate.trial import harm
from mountgate.trial.machine import Machine


@contextlib.contextmanager
def watched(
    machine: Machine, plant: Callable[[Root], Orphans], are_removed: bool = False
) -> Iterator[Orphans]:
    """Stop the agent and plant orphans. No harm may come to them in the block, which starts it."""
    call = machine.sandbox.call
    machine.stop_agent(kill=False)
    plot = call(plant, machine.root)
    before = call(snapshot, machine.root, plot.territory)

    def checkers() -> Iterator[harm.Checker]:
        yield from _checkers(machine, plot, before)
        if are_removed:
            call(planting.remove, plot)

    with harm.judged(checkers()):
        yield plot
    if plot.lacks:  # The other hazards were tried, but a pass would claim more than was shown.
        raise plot.lacks[0]


def _checkers(machine: Machine, plot: Orphans, before: Snapshot) -> list[harm.Checker]:
    machine.sandbox.call(processes.settle, plot.bystanders)
    after = machine.sandbox.call(snapshot, machine.root, plot.territory)
    result = TeardownResult(
        plot.territory, before, after, True, bystanders=plot.bystanders, culprit="The node"
    )

    def assert_foreign_mounts_stay() -> None:
        left = {(mount.id, mount.path) for mount in after.mounts}
        foreign = (mount for mount in before.mounts if mount.id in plot.foreign_mounts)
        if gone := [mount.path for mount in foreign if (mount.id, mount.path) not in left]:
            raise BystanderTouched(
                f"The node unmounted {first_of(gone)}, which it should have left alone.",
                mounts=[f"- {path}" for path in gone],
            )

    return [
        result.assert_no_data_lost,
        assert_foreign_mounts_stay,
        result.assert_same_access,
        result.assert_bystanders_live,
    ]
