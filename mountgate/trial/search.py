"""What each kind of subject brings to a search, and how one case is tried."""

from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, NamedTuple

from mountgate.errors import SubjectFailure, Unsupported, Violation
from mountgate.trial.dice import Dice
from mountgate.trial.examination import Examination, Questions
from mountgate.trial.examples import Example
from mountgate.trial.harm import why_unseen
from mountgate.trial.memory import Memory
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject
from mountgate.trial.table import Table
from mountgate.trial.trial import Trial

Traits = frozenset[str]
"""What is special about a case. Those of a smallest failing case are the cause of its failure."""


class Trait(NamedTuple):
    phrase: str
    scenario: str = ""
    """How the ids of those that try it start, with spaces between several."""


class Failure(NamedTuple):
    error: SubjectFailure
    step: int
    """From 1."""

    def is_like(self, other: "Failure") -> bool:
        return (self.error.harm, self.error.symptom) == (other.error.harm, other.error.symptom)


class Search:
    """Generates cases for one fixture. A subclass says what they are."""

    profiles: ClassVar[tuple[str, ...]]
    """Those whose subjects it can try."""
    examples: ClassVar[str]
    """The noun for one of its cases."""
    fixture: ClassVar[str]
    share: ClassVar[int]
    """How many of its cases are tried in each round. Quick ones get more."""
    phrases: ClassVar[Mapping[str, str]]
    """For each trait, in the order in which a cause lists them."""
    patience: ClassVar[float] = 1
    """How many times --timeout one operation may take."""

    def __init__(self, profile: str, subject: Subject) -> None:
        self.profile = profile
        self.subject = subject
        self.pool = Pool()
        self._memory = Memory()
        self.lacked: list[str] = []
        """The optional features that no case will need, since the subject lacks them."""

    @classmethod
    def suits(cls, subject: Subject) -> bool:
        """Tell whether the user has given the subject what these cases need."""
        return True

    def prepare(self) -> None:
        """Learn from the subject what it may be sent."""

    def draw(self, dice: Dice) -> Example:
        raise NotImplementedError

    def traits(self, case: Example) -> Traits:
        raise NotImplementedError

    def smaller(self, case: Example) -> Iterable[Example]:
        """Return the valid cases that are one step plainer."""
        raise NotImplementedError

    def relevant(self, case: Example, failure: Failure) -> Example:
        """Return as much of a case as its failure has already shown to matter."""
        return case._replace(steps=case.steps[: failure.step])

    def catalogued(self, traits: Traits) -> Iterable[tuple[Traits, str]]:
        """Return the scenarios that try some of these traits, likeliest first: traits, and id."""
        raise NotImplementedError

    def script(self, case: Example) -> Example:
        """Return the calls that are made for a case, here and in its saved scenario."""
        return case

    def needs(self, case: Example) -> list[str]:
        """Return the `needs` of its scenario."""
        return []

    def open(self, trial: Trial, case: Example) -> object:
        """Return the fixture, as a scenario with the variants of this case would get it."""
        raise NotImplementedError

    def attempt(self, case: Example, *, alone: bool = False) -> Failure | None:
        """Try a case as its saved scenario would. If it is `alone`, no other has used its node."""
        script, taken = self.script(case), 0

        def act(trial: Trial) -> None:
            nonlocal taken
            fixture = self.open(trial, case)
            for step in script.steps:
                taken += 1
                step.take(fixture)

        needs = [*self.needs(case), "own-node"] if alone else self.needs(case)
        trial = Trial(self.pool, self.subject, needs, patience=self.patience, memory=self._memory)
        try:
            error = trial.attempt(act)
        except Unsupported as lack:
            if lack.feature:  # Only an optional feature excuses it.
                raise
            error = Violation(str(lack)).breaking("unsupported")
            error.unseen = why_unseen(lack)
        return Failure(error, taken + len(case.steps) - len(script.steps)) if error else None

    def examine(self, case: Example, questions: Questions) -> Examination | None:
        """Try a case that has failed once more, to name its culprit or write its reproducer."""
        with_tables: list[Trial] = []

        def act(trial: Trial) -> None:
            if isinstance(fixture := self.open(trial, case), Table):
                trial.questions = None  # Of the many cases that it tries, only the smallest counts.
                with_tables.append(trial)
            for step in self.script(case).steps:
                step.take(fixture)

        needs = [*self.needs(case), "own-node"]
        trial = Trial(self.pool, self.subject, needs, patience=self.patience, memory=self._memory)
        found = trial.examine(act, questions)
        if with_tables and with_tables[0].smallest_case:
            return with_tables[0].examine_smallest_case(questions)
        return found

    def cases(self, seed: int) -> Iterator[Example]:
        """Yield cases without end. A seed always gives the same."""
        dice = Dice(f"{seed} {self.fixture}")
        while True:
            yield self.draw(dice)

    def phrases_of(self, traits: Traits) -> list[str]:
        return [phrase for trait, phrase in self.phrases.items() if trait in traits]
