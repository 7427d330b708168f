"""From how a scenario ended to its result, with the evidence gathered while the node lives."""

import contextlib
import itertools
import traceback
from dataclasses import dataclass

import pytest

from mountgate.errors import Crash, DataLoss, SetupError, Timeout, Unsupported, Violation
from mountgate.gate.reports.text import printable
from mountgate.gate.results import Result
from mountgate.harness import Cycles, Node, Site
from mountgate.harness.declaration import Declaration

_MOST_LINES = 30


@dataclass
class Trial:
    """One scenario's run. The fixtures fill in what they make."""

    declaration: Declaration
    flaw: str | None = None
    scene: Node | Site | None = None
    cycles: Cycles | None = None
    explanation: Violation | None = None
    """Of the plain `assert` that failed, if it compared something observed."""

    def result(self, error: BaseException | None) -> Result:
        declared = self.declaration
        result = Result(
            id=declared.id,
            profile=declared.profile,
            level="core" if declared.level == "core" else "strict",
            outcome="passed",
            claim=declared.claim,
            report=declared.report,
            data_safety=declared.data_safety,
            emulated=isinstance(self.scene, Node) and self.scene.emulated,
            flaw=self.flaw,
        )
        if self.cycles:
            result.cycle, result.cycles = self.cycles.current, self.cycles.count
        if error is not None:
            self._classify(result, error)
            if result.outcome in ("failed", "error"):
                self._add_evidence(result, error)
            result.message = printable(result.message)
        return result

    def _classify(self, result: Result, error: BaseException) -> None:
        result.message = str(error)
        match error:
            case pytest.skip.Exception():
                result.outcome = "skipped"
            case Unsupported():
                result.outcome, result.missing_feature = "unsupported", error.feature
            case Crash():
                result.outcome, result.cause = "failed", "crash"
            case Timeout():
                result.outcome, result.cause = "failed", "timeout"
            case AssertionError():
                result.outcome, result.cause = "failed", "assertion"
                result.data_loss = isinstance(error, DataLoss)
                result.message = result.message.partition("\nassert ")[0]
            case SetupError():
                result.outcome = "error"
            case _:
                result.outcome, result.message = "error", f"The harness failed: {error!r}"
                error.add_note("".join(traceback.format_exception(error, limit=-4)))

    def _add_evidence(self, result: Result, error: BaseException) -> None:
        violation = error if isinstance(error, Violation) else self.explanation
        if violation:
            if violation is not error and result.message.startswith("assert "):
                result.message = str(violation)
            result.mounts, result.files = violation.mounts, violation.files
        output = list(getattr(error, "__notes__", ()))
        if self.scene:
            output.append(self.scene.machine.output())
            for refusal, repeats in itertools.groupby(self.scene.refusals):
                times = len(list(repeats))
                output.append(f"--- it reported{f', {times} times' * (times > 1)}: {refusal}")
        if isinstance(self.scene, Node) and not result.mounts:
            with contextlib.suppress(Crash, SetupError, Timeout):
                result.mounts = self.scene.changed_mounts()
        result.mounts, result.files = _shortened(result.mounts), _shortened(result.files)
        result.output = printable("\n".join(filter(None, map(str.rstrip, output))))


def _shortened(lines: list[str]) -> list[str]:
    rest = [f"… and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    return [printable(line).replace("\n", "\\n") for line in lines[:_MOST_LINES]] + rest
