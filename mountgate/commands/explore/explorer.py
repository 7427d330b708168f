"""Run searches by turns, and turn each failure into one finding."""

import collections
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from mountgate.commands.explore.report import Effort, ExploreReport, Finding
from mountgate.commands.explore.scenario import Scenario
from mountgate.errors import Harm, SetupError, Unavailable, Unsupported
from mountgate.trial.examples import Example
from mountgate.trial.harm import why_unseen
from mountgate.trial.search import Failure, Search, Traits
from mountgate.trial.shrinking import smallest
from mountgate.verdict import narrowing
from mountgate.verdict.baseline import Baseline
from mountgate.verdict.results import Result

_MOST_FRUITLESS = 300
"""After so many cases in a row that are old, or meet a known failure, a search has no more."""
_MOST_ERRORS = 3
_RECURRENCE_TRIES = 2


@dataclass
class _Turn:
    """One search, and what it has learned."""

    search: Search
    effort: Effort
    cases: Iterator[Example]
    avoided: list[Traits] = field(default_factory=list)
    tried: set[int] = field(default_factory=set)
    errors: int = 0

    def next_case(self) -> Example | None:
        for _ in range(_MOST_FRUITLESS):
            case = self._steered(next(self.cases))
            if case and (key := hash(repr(case))) not in self.tried:
                self.tried.add(key)
                return case
        return None

    def _steered(self, case: Example | None) -> Example | None:
        """Take out of a case what would only lead to a known failure again."""

        def known(case: Example) -> int:
            traits = self.search.traits(case) if self.avoided else frozenset()
            return sum(cause <= traits for cause in self.avoided)

        while case and (met := known(case)):
            case = next((each for each in self.search.smaller(case) if known(each) < met), None)
        return case


class Explorer:
    def __init__(
        self,
        report: ExploreReport,
        baseline: Baseline,
        catalogue: Callable[[str], list[Result]],
        show: Callable[[str], None],
        shown: Callable[[str], str],
    ) -> None:
        """`show` is told what is being done. It is also where a stop may be raised.

        `shown` makes what a subject has said fit for the report. `catalogue` runs the scenarios
        whose ids start with a prefix, and returns their failures.
        """
        self.report = report
        self.scenarios: dict[int, Scenario] = {}
        """By the position of their findings."""
        self.timed_out: dict[int, bool] = {}
        self._baseline, self._catalogue, self._show = baseline, catalogue, show
        self._shown = shown
        self._side_harms: dict[tuple[Harm, ...], tuple[Example, Failure]] = {}
        """What was met on the way to the smallest case of another failure."""
        self._started = time.monotonic()

    def run(self, searches: Sequence[Search], most_examples: int | None) -> None:
        turns: collections.deque[_Turn] = collections.deque()
        for search in searches:
            self.report.efforts.append(effort := Effort(search.profile, search.examples))
            try:
                search.prepare()
                turns.append(_Turn(search, effort, search.cases(self.report.seed)))
            except Unavailable as lack:
                self._leave_out(effort, lack)
            except SetupError as error:
                effort.broken = self._shown(str(error))
        examples = 0
        while turns:
            turn = turns.popleft()
            for _ in range(turn.search.share):
                if examples == most_examples:
                    self.report.ending = "examples"
                    return
                if turn.effort.broken or (case := turn.next_case()) is None:
                    break
                examples += 1
                self._examine(turn, case)
            else:
                turns.append(turn)

    def _examine(self, turn: _Turn, case: Example) -> None:
        effort = turn.effort
        try:
            failure = turn.search.attempt(case)
        except (SetupError, Unavailable, Unsupported) as error:
            self._show("")
            reason = self._leave_out(effort, error)
            turn.errors += isinstance(error, SetupError)
            effort.broken = reason if turn.errors >= _MOST_ERRORS else ""
            return
        self._show("")
        effort.judged, turn.errors = effort.judged + 1, 0
        if failure:
            relevant = turn.search.relevant(case, failure)
            self._investigate(turn, relevant, failure, len(self.report.findings))
        for harm, (case, failure) in [*self._side_harms.items()]:
            unexpected = (each for each in self.report.findings if not each.is_expected)
            if not any({*harm} <= {*each.harm} for each in unexpected):
                self._investigate(turn, case, failure, len(self.report.findings))
        self._side_harms.clear()

    def _leave_out(self, effort: Effort, error: Exception) -> str:
        """Count an example as not judged, and return the reason."""
        reason = str(error)
        if isinstance(error, Unsupported) and error.feature:
            reason = f"That is because {narrowing.lacking(error.feature)}"
        reason = self._shown(reason)
        if unseen := why_unseen(error):
            reason += f" {narrowing.unchecked('that', self._shown(unseen))}"
        effort.not_judged[reason] = effort.not_judged.get(reason, 0) + 1
        if isinstance(error, SetupError):
            effort.errors += 1
        elif unseen or (isinstance(error, Unavailable) and error.remedy):
            effort.skipped += 1
        return reason

    def _investigate(self, turn: _Turn, case: Example, failure: Failure, position: int) -> None:
        """The finding is in the report from the start, and gets smaller while there is time."""
        search = turn.search
        finding = self._describe(position, search, case, failure)
        if not self._is_catalogued(turn, case, position, only_listed=True):
            case = self._shrunk(position, search, case, failure)
            tries = (self._attempt(search, case, alone=True) for _ in range(_RECURRENCE_TRIES))
            again = next(filter(None, tries), None)
            if again and again.error.harm and not failure.error.harm:
                # The larger case had hidden it.
                self._investigate(turn, search.relevant(case, again), again, position)
                return
            finding.is_shrunk = finding.recurs = bool(again and again.is_like(failure))
            if finding.recurs and not self._is_catalogued(turn, case, position):
                turn.avoided.append(search.traits(case))
        if any(_covers(earlier, finding) for earlier in self.report.findings[:position]):
            del self.report.findings[position]
            self.scenarios.pop(position, None)

    def _attempt(self, search: Search, case: Example, alone: bool = False) -> Failure | None:
        try:
            failure = search.attempt(case, alone=alone)
        except (SetupError, Unavailable, Unsupported):
            failure = None
        self._show("looking for a smaller case that fails")
        return failure

    def _shrunk(self, position: int, search: Search, case: Example, failure: Failure) -> Example:
        tried = set[str]()

        def failing(candidate: Example) -> Example | None:
            again = None if repr(candidate) in tried else self._attempt(search, candidate)
            tried.add(repr(candidate))
            if again is None:
                return None
            relevant = search.relevant(candidate, again)
            if again.is_like(failure):
                self._describe(position, search, relevant, again)
                return relevant
            if again.error.harm:
                self._side_harms[again.error.harm] = relevant, again
            return None

        return smallest(case, search.smaller, failing)

    def _describe(self, position: int, search: Search, case: Example, failure: Failure) -> Finding:
        findings, error = self.report.findings, failure.error
        scenario = self.scenarios[position] = Scenario(search, case)
        if position == len(findings):
            seconds = round(time.monotonic() - self._started, 2)
            findings.append(
                Finding(id="", profile=search.profile, cause=[], message="", seconds=seconds)
            )
        finding = findings[position]
        finding.id, finding.cause, finding.harm = scenario.id, scenario.cause, [*error.harm]
        finding.steps, finding.manifests = scenario.steps, scenario.manifests
        finding.message, finding.unseen = self._shown(str(error)), self._shown(why_unseen(error))
        self.timed_out[position] = error.cause == "timeout"
        result = Result(id=finding.id, profile=search.profile, level="core", outcome="failed")
        result.cause, result.harm = error.cause, finding.harm
        finding.is_expected = self._is_expected(result)
        return finding

    def _is_catalogued(
        self, turn: _Turn, case: Example, position: int, *, only_listed: bool = False
    ) -> bool:
        """Name a scenario that the subject fails for some trait of the case, and avoid that trait.

        One that the baseline lists is not worth shrinking for. If it was not what this case has
        failed for, the search meets that failure again without it.
        """
        search, finding = turn.search, self.report.findings[position]
        for traits, prefix in search.catalogued(search.traits(case)):
            if only_listed and not any(id.startswith(prefix) for id in self._baseline.failures):
                continue
            cause = search.phrases_of(traits)
            failures = self._catalogue(prefix)
            self._show("checking whether a scenario finds it too")
            for result in failures:
                is_listed = result.id in self._baseline.failures
                if is_listed and result.hazards and result.hazards != cause:
                    continue  # The entry was made for another fault.
                is_expected = self._is_expected(replace(result, harm=result.harm + finding.harm))
                if only_listed and not is_expected:
                    continue
                turn.avoided.append(traits)
                finding.id, finding.is_catalogued = result.id, True
                finding.is_expected = is_expected
                if only_listed:
                    finding.cause, finding.message = cause, result.message
                    finding.harm = result.harm
                    finding.steps, finding.manifests = [], {}
                    del self.scenarios[position]
                return True
        return False

    def _is_expected(self, result: Result) -> bool:
        return self._baseline.applied(result).outcome == "expected-failure"


def _covers(earlier: Finding, later: Finding) -> bool:
    """Tell whether a finding adds nothing to another. Further harm always does."""
    is_graver = earlier.is_expected and not later.is_expected
    return earlier.id == later.id and {*later.harm} <= {*earlier.harm} and not is_graver
