"""Turn how a scenario ended into its result, and gather the evidence while its node lives."""

import os
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from mountgate.errors import (
    SetupError,
    SubjectFailure,
    Unavailable,
    Unsupported,
    UsageError,
    Violation,
)
from mountgate.node.secrets.masking import masked
from mountgate.plugin.catalogue import SCENARIOS
from mountgate.pods.cycles import Cycles
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.run.run import Record, WorkerPlan
from mountgate.text import printable, printable_command
from mountgate.trial import examination, harm
from mountgate.trial.declaration import Declaration
from mountgate.trial.examination import Examination, Questions
from mountgate.trial.on_trial import NodeOnTrial
from mountgate.trial.trial import Trial
from mountgate.verdict.results import Result

_MOST_LINES = 30


@dataclass
class ScenarioRun:
    """One scenario's run. The fixtures fill in what they make."""

    declaration: Declaration
    path: Path
    flaw: str | None = None
    position: int = 0
    trial: Trial | None = None
    secret_values: Sequence[bytes] = ()
    """The user's own, which no result may show."""
    cycles: Cycles | None = None
    _has_started: bool = False
    """A node has come up for it."""
    warnings: list[str] = field(default_factory=list)
    explanation: Violation | None = None
    """Of the plain `assert` that failed, if it compared something observed."""
    questions: Questions | None = None
    """Set if the scenario has failed before, and this run is its examination."""
    examination: Examination | None = None
    worst: Result | None = None
    """Of every phase and every attempt, since a plugin may run a failed scenario again."""
    _seconds: float = 0

    def again(self, questions: Questions) -> "ScenarioRun":
        return ScenarioRun(self.declaration, self.path, self.flaw, questions=questions)

    def end_phase(self, call: pytest.CallInfo[None]) -> None:
        self._seconds += call.duration
        self._has_started |= bool(self.trial and self.trial.has_started)
        if call.excinfo or call.when == "call":
            result = self.result(call.excinfo.value if call.excinfo else None)
            self.worst = self.worst.or_worse(result) if self.worst else result
        if call.excinfo:
            self.examination = examination.of(call.excinfo.value) or self.examination
        if call.when == "teardown":
            self.trial = self.cycles = None

    def record(self, config: RunConfig, plan: WorkerPlan) -> Record | None:
        if (result := self.worst) is None:
            return None
        result.seconds = round(self._seconds, 4)
        if not result.repeat:
            directory = self.path.parent.resolve()
            if directory != SCENARIOS and not config.own_scenarios.directories:
                config = replace(config, own_scenarios=OwnScenarios((os.path.relpath(directory),)))
            level = "core" if result.harm_decides else result.level
            result.repeat, result.look = (
                printable_command(masked(command, self.secret_values, whole_only=True))
                for command in config.commands(result.id, level)
            )
        culprit, reproducer = self.examination or Examination()
        result.culprit = self._lines(culprit)
        return Record(result, self.position, self._has_started, plan, self.warnings, reproducer)

    @property
    def _nodes(self) -> list[NodeOnTrial]:
        return [*self.trial.ended_nodes, *self.trial.nodes] if self.trial else []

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
            emulated=any(node.emulated for node in self._nodes),
            method=next((node.method for node in reversed(self._nodes) if node.method), None),
            flaw=self.flaw,
        )
        if self.cycles:
            result.cycle, result.cycles = self.cycles.current, self.cycles.count
        result.deleted = self._lines([*dict.fromkeys(p for n in self._nodes for p in n.deleted)])
        if error is not None:
            result.unseen = self._shown(harm.why_unseen(error))
            self._classify(result, error)
            result.claim = result.expected
            if result.outcome in ("failed", "error"):
                self._add_evidence(result, error)
            result.message = self._shown(result.message)
        return result

    def _classify(self, result: Result, error: BaseException) -> None:
        result.message = str(error)
        result.hazards = list(error.hazards) if isinstance(error, SubjectFailure) else []
        match error:
            case pytest.skip.Exception():
                result.outcome = "skipped"
            case pytest.FixtureLookupError():
                result.outcome, result.message = "error", f"No fixture is named {error.argname}."
            case Unavailable():
                result.outcome = "skipped"
                result.missing_facility, result.remedy = error.facility, self._shown(error.remedy)
                result.unseen = ""  # The remedy says more.
            case Unsupported():
                result.outcome, result.missing_feature = "unsupported", error.feature
            case SubjectFailure():
                result.outcome, result.cause = "failed", error.cause
                result.harm, result.data_loss = list(error.harm), "data-loss" in error.harm
                result.harm_decides = bool(error.harm) and not error.harm_is_strict
            case AssertionError() | pytest.fail.Exception():
                result.outcome, result.cause = "failed", "assertion"
                result.message = result.message.partition("\nassert ")[0]
            case SetupError() | UsageError():
                result.outcome = "error"
            case _:
                result.outcome = "error"
                result.message = f"The scenario or mountgate itself raised an error: {error!r}"
                error.add_note("".join(traceback.format_exception(error, limit=-4)))

    def _add_evidence(self, result: Result, error: BaseException) -> None:
        violation = error if isinstance(error, Violation) else self.explanation
        if violation:
            if violation is not error and result.message.startswith("assert "):
                result.message = str(violation)
            result.mounts, result.files = violation.mounts, violation.files
            result.rows = violation.rows
        output = list(getattr(error, "__notes__", ()))
        if self.trial:
            output += self.trial.evidence()
            by_hand = (trait for node in self.trial.nodes for trait in node.traits)
            result.traits = [*self.trial.traits, *by_hand]
            result.mounts = result.mounts or self.trial.changed_mounts()
            result.rows = result.rows or self.trial.rows_of(result.mounts)
        result.rows = self._lines(result.rows)
        result.mounts, result.files = self._lines(result.mounts), self._lines(result.files)
        result.output = self._shown("\n".join(filter(None, map(str.rstrip, output))))

    def _shown(self, text: str) -> str:
        values = [*self.secret_values]
        if self.path.resolve().parent != SCENARIOS:  # In our own scenarios, they are evidence.
            values += [value for node in self._nodes for value in node.secret_values]
        return printable(masked(text, values))

    def _lines(self, lines: Sequence[str]) -> list[str]:
        rest = [f"… and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
        return [self._shown(line).replace("\n", "\\n") for line in lines[:_MOST_LINES]] + rest


SCENARIO_RUN = pytest.StashKey[ScenarioRun]()
"""On an item, its own; on the config, the one that is running."""
