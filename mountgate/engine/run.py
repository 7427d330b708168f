"""Gather the results of one run, and turn them into its report."""

import os
import time
from collections.abc import Callable, Collection

import msgspec

from mountgate import __version__, storage
from mountgate.engine import verdict
from mountgate.engine.baseline import Baseline
from mountgate.engine.config import RunConfig
from mountgate.engine.results import Report, Result
from mountgate.engine.verdict import Ruling
from mountgate.text import counted, first_of, printable


class Plan(msgspec.Struct):
    """What a worker has set out to run."""

    implementation: str
    profiles: list[str]
    kernel: str
    applicable: int
    """The scenarios of the whole catalogue that are in those profiles."""
    selected: int
    left_out: int


class Record(msgspec.Struct):
    """What a worker says of one scenario."""

    result: Result
    position: int
    """In the catalogue's order."""
    has_started: bool
    plan: Plan
    warnings: list[str]


class Run:
    def __init__(self, config: RunConfig) -> None:
        config.check_files()
        self.config = config
        self.implementation = ""
        self.catalogue: Collection[str] = ()
        """The id of every scenario that there is."""
        self.plan: Plan | None = None
        self.cut_short: Ruling | None = None
        self.notes: list[str] = []
        """The output of whatever kept the run from starting."""
        self.listeners: list[Callable[[Result, int], None]] = []
        """Each is told of every result, and of how many are to come in all."""
        criteria = config.criteria
        self._baseline = Baseline.load(criteria.baseline, may_be_new=criteria.update_baseline)
        self._records: dict[int, Record] = {}
        self._latest: list[Result] = []
        self._unstarted = 0
        self._started = time.monotonic()

    @property
    def results(self) -> list[Result]:
        return [self._records[position].result for position in sorted(self._records)]

    def add(self, record: Record) -> None:
        result, self.plan = record.result, record.plan
        self.implementation = record.plan.implementation
        earlier = self._records.setdefault(record.position, record)
        earlier.result = earlier.result.or_worse(result)
        self._latest.append(result)
        unstarted = result.outcome == "error" and not record.has_started
        self._unstarted = self._unstarted + 1 if unstarted else 0
        self.cut_short = self.cut_short or verdict.early_end(self._latest, self._unstarted)
        for listener in self.listeners:
            listener(result, record.plan.selected)

    def give_up(self, reason: str) -> None:
        """End the run for a reason that is not the implementation's fault."""
        self.cut_short = self.cut_short or Ruling("inconclusive", reason)

    def has_effect(self, result: Result) -> bool:
        """Tell whether a result rejects the run, or leaves it open."""
        applied = self._baseline.applied(result)
        return verdict.weigh(applied, self.config.criteria).effect is not None

    def conclude(self) -> Report:
        criteria, results, plan = self.config.criteria, self.results, self.plan
        if criteria.update_baseline:
            self._baseline = self._baseline.updated(verdict.vouched_for(results))
        if plan and (missing := plan.selected - len(results)):
            self.give_up(f"{counted(missing, 'scenario')} did not run.")
        judgement = verdict.judge(results, criteria, self._baseline, self.cut_short)
        for result in judgement.results:
            if result.outcome == "passed":
                result.repeat = result.look = ""
        kernels = {record.plan.kernel for record in self._records.values()}
        return Report(
            format=1,
            verdict=judgement.verdict,
            reason=printable(judgement.reason),
            implementation=printable(self.implementation),
            profiles=plan.profiles if plan else [],
            kernel=", ".join(sorted(kernels)) or os.uname().release,
            level=criteria.level,
            cycles=min(
                (result.cycles for result in results if result.cycles),
                default=self.config.surroundings.cycles,
            ),
            subset=self._subset(),
            allow_skips=criteria.allow_skips,
            baseline=criteria.baseline and printable(criteria.baseline),
            notes=[printable(note) for note in self.notes if note.strip()],
            warnings=[printable(warning) for warning in self._warnings(results)],
            mountgate=__version__,
            seconds=round(time.monotonic() - self._started, 2),
            results=judgement.results,
        )

    def save_baseline(self) -> None:
        """Write what `conclude` has recorded, if --update-baseline asks for that."""
        criteria = self.config.criteria
        if criteria.update_baseline and criteria.baseline and self._records:
            storage.save(criteria.baseline, storage.as_json(self._baseline))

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
        if self.catalogue and (unknown := sorted(self._baseline.failures.keys() - known)):
            found.append(f"The baseline lists {first_of(unknown)}, which the catalogue lacks.")
        if excused := self._baseline.unrecorded_harm(results):
            found.append(
                f"The baseline excuses harm in {first_of(excused)}, since format 1 does not say "
                "how a scenario fails. --update-baseline records that, and keeps your reasons."
            )
        return list(dict.fromkeys(found))
