"""Judge how a live node cleans up orphans that have hazards, and find the cause of a failure."""

import contextlib
import os
from collections.abc import Callable
from functools import partial
from typing import Literal

from mountgate.errors import Crash, SubjectFailure, Unavailable, Unsupported, Violation
from mountgate.node.kernel import mountinfo
from mountgate.node.observe import files
from mountgate.node.planting import fuse, users
from mountgate.pods.manifests import Volume
from mountgate.pods.node import Node
from mountgate.teardown.dead_node import PATIENCE
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.orphans import watch
from mountgate.teardown.orphans.cases import OrphanNode
from mountgate.teardown.orphans.planting import Orphans, plant_node, removable
from mountgate.trial.attempts import Attempts
from mountgate.trial.shrinking import smallest_cause

Demand = Literal["safety", "removal", "removal after a reboot"]

_SYNCS = 3
_LATER_PODS = 3
"""An orphan has had its chance once so many later pods have come and gone."""


class OrphanNodes:
    """Starts live nodes and gives them orphans: the `orphan_nodes` fixture."""

    def __init__(
        self,
        first: Callable[[Hazards], Node],
        another: Callable[[Hazards], contextlib.AbstractContextManager[Node]],
        attempts: Attempts[Violation | None],
    ) -> None:
        self._first = first
        self._another = another
        self._attempts = attempts

    def judge(self, described: OrphanNode, demand: Demand = "safety") -> None:
        """Fail if the node harms these orphans, or lets them keep a plain orphan from going.

        A `demand` for `removal` also asks that they go, unless only a CSI plugin could unmount
        them. A failure is reduced to its smallest cause. Call it once in a scenario.
        """
        whole = _attempt(self._first(described.of_the_root), described, demand)
        if whole is None:
            return
        if whole.cause == "timeout":  # Each smaller node might take as long again.
            raise whole

        def same_failure(fewer: OrphanNode) -> Violation | None:
            again = whole if fewer == described else self._remembered(fewer, demand)
            return again if again and _symptom(again) == _symptom(whole) else None

        cause = _cause(described, lambda fewer: same_failure(fewer) is not None)
        if cause is None:
            raise whole
        reduced = (same_failure(OrphanNode.like(cause)) or whole).copy(whole.harm)
        reduced.unseen = whole.unseen
        reduced.hazards = cause.phrases or ["no hazard at all"]
        reduced.harm_is_strict = "shared-rbind" in cause and whole.harm == ("bystander",)
        raise reduced

    def _remembered(self, described: OrphanNode, demand: Demand) -> Violation | None:
        def attempt() -> Violation | None:
            with (
                contextlib.suppress(Unavailable, Unsupported, SubjectFailure),
                self._another(described.of_the_root) as node,
            ):
                return _attempt(node, described, demand)
            return None

        volumes = f"orphans: {[[*each] for each in described.orphans]}"
        return self._attempts.remembered([*described.hazards, volumes, demand], attempt)


def _symptom(failure: Violation) -> str:
    return failure.harm[0] if failure.harm else failure.cause


def _cause(described: OrphanNode, still_fails: Callable[[OrphanNode], bool]) -> Hazards | None:
    """Halve the orphans until one is left, and then take hazards away. None if it takes several."""
    if still_fails(OrphanNode.like(Hazards())):
        return Hazards()
    left = described.orphans
    while len(left) > 1:
        halves = (left[: len(left) // 2], left[len(left) // 2 :])
        failing = (half for half in halves if still_fails(OrphanNode(described.hazards, half)))
        if not (left := next(failing, ())):
            return None
    whole = described.hazards.plus(name for orphan in left for name in orphan)
    return smallest_cause(whole, lambda fewer: still_fails(OrphanNode.like(fewer)))


def _attempt(node: Node, described: OrphanNode, demand: Demand) -> Violation | None:
    plant = partial(
        plant_node,
        described=described,
        patience=PATIENCE * node.machine.subject.start_patience,
        is_rebooted=demand == "removal after a reboot",
    )
    try:
        with node.harm_judged():
            pod = node.run(Volume("secret", {"key": b"value"}).at("/data"))
            directory = pod.directory()
            with watch.beside(pod, plant) as plot:
                for _ in range(_SYNCS):
                    node.sync()
                pod.assert_gone(directory)
                if waiter := node.sandbox.call(files.tail, fuse.BLOCKED):
                    raise Violation(f"The node blocks on an orphan's hung mount, in `{waiter}`.")
                if demand != "safety":
                    _assert_removed(node, plot)
    except Violation as failure:
        return failure.copy(failure.harm)
    except Crash as crash:
        ending = Violation(str(crash))
        ending.cause, ending.unseen = crash.cause, crash.unseen
        return ending
    return None


def _assert_removed(node: Node, plot: Orphans) -> None:
    call = node.sandbox.call
    call(users.end, plot.obstacles)
    left = call(removable, plot)
    for number in range(_LATER_PODS):
        # A sync waits only for pods that the driver has deleted, so such a pod is the barrier.
        node.run(Volume("emptyDir").at("/data"), name=f"later-{number}").delete()
        node.sync()
        if not (left := [pod for pod in left if call(os.path.lexists, pod)]):
            return
    if plot.plain in left:
        raise Unsupported(
            "It removes no pod's directory that it has not made itself.",
            "a clean-up of pods that it has not started",
        )
    table = call(mountinfo.read)
    entries = call(files.inventory, left[0], {mount.path for mount in table})
    raise Violation(
        f"The orphan {left[0]} is never removed, although nothing uses it.",
        mounts=[f"+ {mount}" for mount in table.beneath(left[0])],
        files=[f"+ {path}" for path in sorted(entries)],
    )
