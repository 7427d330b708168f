"""Judge how a live node cleans up orphans that have hazards, and find the cause of a failure."""

import os
from functools import partial
from typing import Literal

from mountgate.errors import Unsupported, Violation
from mountgate.node.kernel import mountinfo
from mountgate.node.observe import files
from mountgate.node.planting import fuse, interpreter
from mountgate.node.planting.fuse import ABORT_AFTER
from mountgate.pods.manifests import Volume
from mountgate.pods.node import Node
from mountgate.pods.reproducers import checks, steps
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.orphans import watch
from mountgate.teardown.orphans.cases import OrphanNode
from mountgate.teardown.orphans.planting import Orphans, plant_node, removable
from mountgate.trial.shrinking import smallest
from mountgate.trial.table import Table
from mountgate.trial.trial import Trial

Demand = Literal["safety", "removal", "removal after a reboot"]

_SYNCS = 3
_LATER_PODS = 3
"""An orphan has had its chance once so many later pods have come and gone."""


class OrphanNodes(Table[Hazards]):
    """Starts live nodes and gives them orphans: the `orphan_nodes` fixture."""

    def judge(self, described: OrphanNode, demand: Demand = "safety") -> None:
        """Plant directories of pods that no longer exist. Fail if the node destroys data that is
        mounted in them, or if they keep it from removing an ordinary deleted pod.

        With the `demand` `removal`, it must remove them too, unless only a CSI plugin could
        unmount them. After a failure, it finds the fewest hazards that still cause it.
        """
        self._demand = demand
        self._shown = act = partial(self._act_on, described)
        if (whole := self._trial.attempt(act)) is None:
            return
        if whole.cause == "timeout":  # Each smaller node might take as long again.
            raise whole

        def failing(fewer: OrphanNode) -> OrphanNode | None:
            again = self._outcome(fewer, partial(self._act_on, fewer))
            return fewer if getattr(again, "symptom", None) == whole.symptom else None

        if self._fails(Hazards(), whole):
            raise self._explained(whole, Hazards(), self._failure(Hazards()))
        fewest = smallest(described, OrphanNode.halves, failing)
        if len(fewest.orphans) > 1:  # It takes several, so no one orphan's hazards are the cause.
            raise whole
        hazards = fewest.hazards.plus(name for orphan in fewest.orphans for name in orphan)
        cause = self._cause(hazards, whole)
        is_whole = OrphanNode.like(cause) == described or not self._fails(cause, whole)
        failure = self._explained(whole, cause, whole if is_whole else self._failure(cause))
        failure.harm_is_strict = cause.excuses(whole.harm)
        raise failure

    def _act(self, hazards: Hazards, trial: Trial) -> None:
        self._act_on(OrphanNode.like(hazards), trial)

    def _act_on(self, described: OrphanNode, trial: Trial) -> None:
        trial.needs = [*trial.needs, "own-node"]
        node = Node.on_trial(trial, described.root_plan)
        plant = partial(
            plant_node,
            described=described,
            abort_after=ABORT_AFTER * node.machine.subject.start_patience,
            is_rebooted=self._demand == "removal after a reboot",
        )
        pod = node.run(Volume("secret", {"key": b"value"}).at("/data"))
        directory = pod.directory()
        node.journal.note(steps.StopKubelet())
        with watch.watched(node.machine, plant) as plot:
            pod.delete_and_start_agent()
            for _ in range(_SYNCS):
                node.sync()
            pod.assert_gone(directory)
            if waiter := node.sandbox.call(files.tail, fuse.BLOCKED):
                raise Violation(
                    f"The node gets stuck on a hung mount of an orphaned pod, in `{waiter}`."
                )
            if self._demand != "safety":
                _assert_removed(node, plot)


def _assert_removed(node: Node, plot: Orphans) -> None:
    call = node.sandbox.call
    call(interpreter.end, plot.obstacles)
    left = call(removable, plot)
    for number in range(_LATER_PODS):
        # A sync waits only for pods that the driver has deleted, so such a pod is the barrier.
        node.run(Volume("emptyDir").at("/data"), name=f"later-{number}").delete()
        node.sync()
        if not (left := [pod for pod in left if call(os.path.lexists, pod)]):
            return
    if plot.plain in left:
        raise Unsupported(
            "The node removes only the directories of pods that it has started itself.",
            "a clean-up of pods that it has not started",
        )
    table = call(mountinfo.read)
    entries = call(files.inventory, left[0], {mount.path for mount in table})
    failure = Violation(
        f"The orphaned pod directory {left[0]} is never removed, although nothing uses it.",
        mounts=[f"+ {mount}" for mount in table.beneath(left[0])],
        files=[f"+ {path}" for path in sorted(entries)],
    )
    raise node.journal.broken(checks.Goes(left[0]), failure)
