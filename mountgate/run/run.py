"""Gather the results of one run, and turn them into its report."""

import os
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

import msgspec

from mountgate import __version__, storage
from mountgate.node.nfs import kernel_server
from mountgate.node.secrets.masking import masked
from mountgate.run import reproducer_files
from mountgate.run.config import RunConfig
from mountgate.run.simplest import cases
from mountgate.text import counted, first_of, printable
from mountgate.trial.reproducers import Reproducer
from mountgate.verdict import narrowing, ruling
from mountgate.verdict.baseline import Baseline
from mountgate.verdict.reports import summary
from mountgate.verdict.results import Report, Result
from mountgate.verdict.ruling import Ruling

if TYPE_CHECKING:
    from mountgate.verdict.reports.progress import ProgressLine

_NOTHING_TO_RERUN = (
    "Nothing ran: --lf knows of no failure of this subject in this directory. "
    "Run without --lf for a verdict."
)


class WorkerPlan(msgspec.Struct):
    """What a worker has set out to run."""

    implementation: str
    profiles: list[str]
    kernel: str
    applicable: int
    """The scenarios of the whole catalogue that are in those profiles."""
    selected: int
    left_out: int
    has_root: bool
    required: int
    """How many of those selected the level requires."""
    simplest: list[str]
    """The ids of the selected simplest cases whose failure is explained, and ends the run."""


class Record(msgspec.Struct):
    """What a worker says of one scenario."""

    result: Result
    position: int
    """In the catalogue's order."""
    has_started: bool
    plan: WorkerPlan
    warnings: list[str]
    reproducer: Reproducer | None = None
    advice: str = ""
    """For a simplest case that has failed, the note on why."""


class Run:
    def __init__(self, config: RunConfig, progress: "ProgressLine | None" = None) -> None:
        criteria, outputs = config.criteria, config.outputs
        storage.check_outputs(outputs.json, outputs.junit, outputs.html, read=[criteria.baseline])
        if outputs.reproducers:
            reproducer_files.check_directory(outputs.reproducers)
        self.config = config
        self.implementation = ""
        self.catalogue: Collection[str] = ()
        """The id of every scenario that there is."""
        self.plan: WorkerPlan | None = None
        self.cut_short: Ruling | None = None
        self.stopped_by = ""
        """Why the rest is not wanted, if so. Scenarios that are under way are then abandoned."""
        self.notes: list[str] = []
        """The output of whatever kept the run from starting."""
        self._progress = progress
        self.baseline = Baseline.load(criteria.baseline, to_update=criteria.update_baseline)
        self._records: dict[int, Record] = {}
        self._latest: list[Result] = []
        self._unstarted = 0
        self._has_passed_any = False
        self._started = time.monotonic()

    @property
    def results(self) -> list[Result]:
        return [self._records[position].result for position in sorted(self._records)]

    def add(self, record: Record) -> None:
        result, self.plan = record.result, record.plan
        self.implementation = record.plan.implementation
        earlier = self._records.setdefault(record.position, record)
        earlier.result = earlier.result.or_worse(result)
        self._has_passed_any |= result.outcome == "passed"
        self._latest.append(self._weighed(result))
        unstarted = result.outcome == "error" and not record.has_started
        self._unstarted = self._unstarted + 1 if unstarted else 0
        goes_on = len(self._records) < record.plan.selected
        rejects = self._latest[-1].effect == "rejects" and result.is_failure
        if goes_on and not self.cut_short:
            self._consider_stopping(rejects)
        self.cut_short = self.cut_short or ruling.early_end(self._latest, self._unstarted)
        if self._progress:
            if rejects and goes_on and not self.cut_short and not self.config.selfcheck:
                self._progress.tell(result)
            # In a selfcheck, a failure is what is wanted.
            outcomes = summary.tally(self._latest, by_effect=True)
            tally = "scenarios" if self.config.selfcheck else outcomes
            self._progress.show(tally, len(self._records), record.plan.selected)

    def awaits(self, simplest: Collection[str]) -> bool:
        """Tell whether other scenarios should wait, since one of these may still end the run."""
        if self.cut_short or self.config.criteria.keep_going:
            return False
        return not {*simplest} <= {record.result.id for record in self._records.values()}

    def _hopeless(self) -> list[Result]:
        simplest = self.plan.simplest if self.plan else []
        return cases.hopeless(result for result in self.results if result.id in simplest)

    def _consider_stopping(self, rejects: bool) -> None:
        assert self.plan
        is_simplest = self._latest[-1].id in self.plan.simplest
        # One scenario that is asked for by name always runs, or `repeat` would not repeat it.
        has_many = self.plan.selected > len(self.plan.simplest) + 1
        may_stop = is_simplest and has_many and not self.config.criteria.keep_going
        if may_stop and not self.awaits(self.plan.simplest) and (hopeless := self._hopeless()):
            self.stopped_by = (
                "The run stopped at the simplest case, and left out {}. "
                "To run on all the same, use --keep-going."
            )
            self.cut_short = Ruling("rejected", "")
            if not any(map(self._rejects, hopeless)):
                reason = f"The simplest case could not be run. {hopeless[0].message}"
                self.cut_short = Ruling("inconclusive", reason)
        elif rejects and self.config.exit_first:
            self.stopped_by = "With -x, the run stopped at the first failure, and left out {}."
            self.cut_short = Ruling("rejected", "")

    def _rejects(self, result: Result) -> bool:
        return self._weighed(result).effect == "rejects"

    def give_up(self, reason: str) -> None:
        """End the run for a reason that is not the implementation's fault."""
        if not self.cut_short:
            self.cut_short = Ruling("inconclusive", self.shown(reason, may_be_cut=True))

    def has_effect(self, result: Result) -> bool:
        """Tell whether a result rejects the run, or leaves it open."""
        return self._weighed(result).effect is not None

    def _weighed(self, result: Result) -> Result:
        baseline = self.baseline
        # A subject that has passed nothing may hang in everything, which no baseline should hold.
        if self.config.criteria.update_baseline and self._has_passed_any:
            baseline = Baseline.of({}).recording([result])
        return ruling.weigh(baseline.applied(result), self.config.criteria)

    def shown(self, text: str, *, may_be_cut: bool = False) -> str:
        """Make a text fit to print or store: without the user's secrets, or control characters."""
        return printable(masked(text, self.config.secret_values, whole_only=not may_be_cut))

    def conclude(self) -> Report:
        criteria, results, plan = self.config.criteria, self.results, self.plan
        if criteria.update_baseline:
            self.baseline = self.baseline.recording(ruling.vouched_for(results))
        options = [*self.config.narrowed(self._subset())]
        if plan and (missing := plan.selected - len(results)):
            self.give_up(f"{counted(missing, 'scenario')} did not run.")
            if self.stopped_by:
                options.insert(0, self.stopped_by.format(counted(missing, "scenario")))
        if self.config.last_failed == frozenset():
            self.give_up(_NOTHING_TO_RERUN)
        if not all(record.plan.has_root for record in self._records.values()):
            options.append(narrowing.WITHOUT_ROOT)
        required = plan.required if plan else None
        judgement = ruling.judge(
            results, criteria, self.baseline, self.cut_short, options, required
        )
        hopeless = {result.id for result in self._hopeless()}
        noted = (each.advice for each in self._records.values() if each.result.id in hopeless)
        advice, heading, output = next(noted, "").partition("\n--- ")
        notes = [heading.lstrip() + output, *self.notes]
        for result in judgement.results:
            if result.outcome == "passed":
                result.repeat = result.look = ""
        kernels = {record.plan.kernel for record in self._records.values()}
        report = Report(
            format=1,
            verdict=judgement.verdict,
            reason=self.shown(judgement.reason),
            implementation=self.shown(self.implementation),
            profiles=plan.profiles if plan else [],
            kernel=", ".join(sorted(kernels)) or os.uname().release,
            has_real_nfs=kernel_server.is_available(),
            level=criteria.level,
            cycles=min(
                (result.cycles for result in results if result.cycles),
                default=self.config.surroundings.cycles,
            ),
            subset=self._subset(),
            narrowed=[self.shown(sentence) for sentence in judgement.narrowed],
            allow_skips=criteria.allow_skips,
            baseline=criteria.baseline and printable(criteria.baseline),
            advice=self.shown(advice),
            notes=[self.shown(note, may_be_cut=True) for note in notes if note.strip()],
            warnings=[self.shown(warning) for warning in self._warnings(results)],
            mountgate=__version__,
            seconds=round(time.monotonic() - self._started, 2),
            results=judgement.results,
        )
        if directory := self.config.outputs.reproducers:
            written = {r.result.id: r.reproducer for r in self._records.values() if r.reproducer}
            reproducer_files.save(report, written, directory, self.config.secret_values)
        return report

    def save_baseline(self) -> None:
        """Write what `conclude` has recorded, if --update-baseline asks for that."""
        criteria = self.config.criteria
        if criteria.update_baseline and criteria.baseline and self._records:
            self.baseline.save(criteria.baseline)

    def _subset(self) -> str | None:
        if self.config.keyword:
            return printable(self.config.keyword)
        if self.plan and self.plan.left_out:
            whole = self.plan.applicable
            return f"{whole - self.plan.left_out} of the catalogue's {whole} scenarios"
        return None

    def _warnings(self, results: list[Result]) -> list[str]:
        found = [warning for record in self._records.values() for warning in record.warnings]
        known = {*self.catalogue, *(result.id for result in results)}
        if self.catalogue and (unknown := sorted(self.baseline.stale(known))):
            found.append(f"The baseline lists {first_of(unknown)}, but there is no such scenario.")
        return list(dict.fromkeys(found))
