"""What each kind of subject brings to a search, and how one case is tried."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, NamedTuple

import hypothesis
from hypothesis import strategies

from mountgate.errors import Harm, SubjectFailure, Unsupported
from mountgate.trial import needs
from mountgate.trial.cases import Case, Dice
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject

Traits = frozenset[str]
"""What is special about a case. Those of a smallest failing case are the cause of its failure."""

_BATCH = 9
"""From its tenth example on, Hypothesis spends half of its draws on copies of earlier ones."""


class Trait(NamedTuple):
    phrase: str
    scenario: str = ""
    """How the ids of those that try it start, with spaces between several."""


class Failure(NamedTuple):
    error: SubjectFailure | AssertionError | Unsupported
    step: int
    """From 1."""

    @property
    def harm(self) -> tuple[Harm, ...]:
        return getattr(self.error, "harm", ())

    @property
    def symptom(self) -> object:
        """A smaller case shows the same failure if this is the same."""
        return self.harm or getattr(self.error, "symptom", type(self.error))


class Search:
    """Generates cases for one fixture. A subclass says what they are."""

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
        self.lacked: list[str] = []
        """The optional features that no case will need, since the subject lacks them."""

    def prepare(self) -> None:
        """Learn from the subject what it may be sent."""

    def draw(self, dice: Dice) -> Case:
        raise NotImplementedError

    def traits(self, case: Case) -> Traits:
        raise NotImplementedError

    def smaller(self, case: Case) -> Iterable[Case]:
        """Return the valid cases that are one step plainer."""
        raise NotImplementedError

    def relevant(self, case: Case, failure: Failure) -> Case:
        """Return as much of a case as its failure has already shown to matter."""
        return case._replace(steps=case.steps[: failure.step])

    def catalogued(self, traits: Traits) -> Iterable[tuple[Traits, str]]:
        """Return the scenarios that try some of these traits, likeliest first: traits, and id."""
        raise NotImplementedError

    def script(self, case: Case) -> Case:
        """Return the calls that are made for a case, here and in its saved scenario."""
        return case

    def needs(self, case: Case) -> list[str]:
        """Return the `needs` of its scenario."""
        return []

    def admitted(self, machine: Machine, case: Case) -> Machine:
        """Hold a machine to the needs of a case, as its saved scenario would."""
        return needs.admit(machine, self.needs(case), patience=self.patience)

    def opened(self, case: Case, alone: bool) -> contextlib.AbstractContextManager[object]:
        """Yield the fixture. If the case is to be `alone`, no other has used its node."""
        raise NotImplementedError

    def attempt(self, case: Case, *, alone: bool = False) -> Failure | None:
        script, taken = self.script(case), 0
        try:
            with self.opened(case, alone) as fixture:
                for step in script.steps:
                    taken += 1
                    step.take(fixture)
        except (SubjectFailure, AssertionError, Unsupported) as error:
            if isinstance(error, Unsupported) and error.feature:
                raise
            return Failure(error.with_traceback(None), taken + len(case.steps) - len(script.steps))
        return None

    def cases(self, seed: int) -> Iterator[Case]:
        """Yield cases without end. They are drawn ahead, so that a seed always gives the same."""
        for number in itertools.count():
            # Each batch starts with the same, plainest case.
            yield from self._batch(f"{seed} {self.fixture} {number}")[bool(number) :]

    def _batch(self, seed: str) -> list[Case]:
        drawn: list[Case] = []

        @hypothesis.seed(seed)
        @hypothesis.settings(
            max_examples=_BATCH,
            phases=[hypothesis.Phase.generate],
            database=None,
            derandomize=False,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(strategies.composite(lambda draw: self.draw(Dice(draw)))())
        def collect(case: Case) -> None:
            drawn.append(case)

        collect()
        return drawn

    def phrases_of(self, traits: Traits) -> list[str]:
        return [phrase for trait, phrase in self.phrases.items() if trait in traits]
