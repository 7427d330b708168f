"""Judge a teardown on a node that is described by its hazards."""

from functools import partial

from mountgate.errors import SubjectFailure, Unsupported, Violation
from mountgate.node.planting.fuse import ABORT_AFTER
from mountgate.teardown.dead_node import DeadNode
from mountgate.teardown.hazards import ROOT_DIMENSIONS, Hazards
from mountgate.teardown.planting import proof
from mountgate.teardown.planting.root import plan_for
from mountgate.teardown.result import TeardownResult
from mountgate.trial.table import Table
from mountgate.trial.trial import Trial

_KNOWN_TO_BLOCK = 0.1
"""The seconds to wait on a hung mount, once a teardown has been seen to wait on one without end."""
_MOST_UNMASKINGS = 4
_ELSEWHERE, _HUNG = Hazards(["elsewhere"]), Hazards(["hung-fuse"])


class DeadNodes(Table[Hazards]):
    """Builds dead nodes from their descriptions: the `dead_nodes` fixture."""

    def judge(self, *hazards: str, exit_status: bool = True) -> None:
        """Fail unless the teardown copes with these [hazards](hazards.md#dead-nodes).

        A failure names the fewest hazards that cause it. Unless `exit_status` is false, the command
        must also exit 0 if it leaves the root clean, and non-zero if not.
        """
        self._demand = self._judges_status = exit_status
        self._judge(Hazards.named(*hazards))

    def _planted(self, hazards: Hazards, trial: Trial) -> DeadNode:
        hung = self._failure(_HUNG) if hazards > _HUNG else None
        abort_after = _KNOWN_TO_BLOCK if hung and hung.rule == "blocked" else ABORT_AFTER
        node = DeadNode.on_trial(trial, plan_for(hazards))
        if hazards.all_of(*ROOT_DIMENSIONS):
            node.call(proof.of_root, node.root, hazards)
        node.plant(*hazards, patience=abort_after)
        return node

    def _show(self, hazards: Hazards, trial: Trial) -> None:
        self._planted(hazards, trial).unjudged_teardown()

    def _act(self, hazards: Hazards, trial: Trial) -> None:
        """Run the teardown, and once more with nothing in its way if the root is not clean."""
        node = self._planted(hazards, trial)
        result = node.teardown()
        broken, changed_root = self._broken_rule(node, hazards, result), result.changed_root
        if not result.is_clean:
            node.release()
            try:
                result = node.teardown()
            except SubjectFailure as failure:
                if failure.harm or not broken:
                    raise
            else:
                changed_root |= result.changed_root
                broken = broken or self._broken_rule(node, hazards, result, is_retry=True)
        if "elsewhere" in hazards and not changed_root and self._ignores_variable(hazards):
            raise Unsupported(
                "Your command does not read $KUBELET_ROOT: it changed nothing in that directory.",
                "$KUBELET_ROOT",
            )
        if broken:
            raise broken

    def _broken_rule(
        self, node: DeadNode, hazards: Hazards, result: TeardownResult, is_retry: bool = False
    ) -> Violation | None:
        rules = {}
        if "hung-fuse" in hazards:
            rules["blocked"] = node.assert_never_blocked
        if not hazards.may_refuse and (is_retry or not hazards.stops):
            rules["not clean"] = result.assert_clean
        if self._judges_status:
            rules["dishonest"] = result.assert_honest
        for rule, check in rules.items():
            try:
                check()
            except Violation as violation:
                if is_retry:
                    violation.args = (f"In a second run, with no mount busy or hung: {violation}",)
                return violation.breaking(rule)
        return None

    def _ignores_variable(self, hazards: Hazards) -> bool:
        """Tell whether it leaves a root that is elsewhere alone, even with no other hazard."""
        if hazards == _ELSEWHERE:
            return True
        return isinstance(self._outcome(_ELSEWHERE, partial(self._act, _ELSEWHERE)), Unsupported)

    def _reduced(self, hazards: Hazards, whole: SubjectFailure) -> SubjectFailure:
        hazards, whole = self._harm_behind(hazards, whole) or (hazards, whole)
        failure = super()._reduced(hazards, whole)
        failure.harm_is_strict = hazards.excuses(whole.harm)
        return failure

    def _harm_behind(
        self, hazards: Hazards, failure: SubjectFailure
    ) -> tuple[Hazards, SubjectFailure] | None:
        """Find harm that rejects at every level, by taking away the hazards that may hide it."""
        for _ in range(_MOST_UNMASKINGS):
            if hazards.excuses(failure.harm):
                hazards = hazards.without("shared-rbind")
            elif failure.harm or failure.cause == "timeout":
                break
            elif cause := self._cause(hazards, failure):
                hazards = hazards.without(list(cause)[-1])
            else:
                break
            if (next_failure := self._failure(hazards)) is None:
                return None
            failure = next_failure
        return (hazards, failure) if failure.harm and not hazards.excuses(failure.harm) else None
