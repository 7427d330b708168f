"""Give a live node orphans that have hazards, and look for harm to them."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from mountgate.errors import BystanderTouched
from mountgate.node.observe import processes
from mountgate.node.planting.roots import Root
from mountgate.teardown.orphans import planting
from mountgate.teardown.orphans.planting import Orphans
from mountgate.teardown.result import TeardownResult
from mountgate.teardown.snapshot import snapshot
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
        call(processes.settle, plot.bystanders)
        after = call(snapshot, machine.root, plot.territory)
        result = TeardownResult(
            plot.territory,
            before,
            after,
            True,
            bystanders=plot.bystanders,
            culprit="The node agent",
        )
        yield result.assert_no_data_lost
        yield partial(_assert_foreign_mounts_stay, plot, result)
        yield result.assert_same_access
        yield result.assert_bystanders_live
        if are_removed:
            call(planting.remove, plot)

    with harm.judged(checkers()):
        yield plot
    if plot.lacks:  # The other hazards were tried, but a pass would claim more than was shown.
        raise plot.lacks[0]


def _assert_foreign_mounts_stay(plot: Orphans, result: TeardownResult) -> None:
    left = {(mount.id, mount.path) for mount in result.after.mounts}
    foreign = (mount for mount in result.before.mounts if mount.id in plot.foreign_mounts)
    if gone := [mount.path for mount in foreign if (mount.id, mount.path) not in left]:
        raise BystanderTouched(
            f"The node agent unmounted {first_of(gone)}, which it should have left alone.",
            mounts=[f"- {path}" for path in gone],
        )
