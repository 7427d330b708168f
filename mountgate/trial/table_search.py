"""Search cases that have more hazards at once than the pairs that a table promises."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar

from mountgate.trial.combinations import Combination
from mountgate.trial.dice import Dice
from mountgate.trial.examples import Example, Operation
from mountgate.trial.search import Failure, Search, Traits

_ROWS_TRIED = 3


def _case(hazards: Iterable[str]) -> Example:
    return Example((Operation("judge", tuple(hazards)),))


class TableSearch(Search):
    kind: ClassVar[type[Combination]]
    table: ClassVar[tuple[Path, str]]
    """The file of its rows, and the scenario that runs them."""
    rarely: ClassVar[tuple[str, ...]] = ()
    """Dimensions that take long."""

    def __init_subclass__(cls) -> None:
        cls.phrases = {name: hazard.phrase for name, hazard in cls.kind.hazards.items()}

    def cases(self, seed: int) -> Iterator[Example]:
        """The case with no hazard is first. If that fails, no other has more to tell."""
        yield _case(())
        yield from super().cases(seed)

    def draw(self, dice: Dice) -> Example:
        drawn, density = self.kind(), dice.pick((25, 45, 70))
        for dimension, hazards in self.kind.dimensions.items():
            if dice.chance(25 if dimension in self.rarely else density):
                more = drawn.plus([dice.pick([*hazards])])
                drawn = more if more.is_possible else drawn
        return _case(drawn)

    def traits(self, case: Example) -> Traits:
        return frozenset(case.steps[0].arguments)

    def smaller(self, case: Example) -> Iterable[Example]:
        hazards = self.kind(case.steps[0].arguments)
        return [_case(hazards.without(name)) for name in hazards]

    def relevant(self, case: Example, failure: Failure) -> Example:
        """The judge has found the smallest cause by itself."""
        if not (cause := failure.error.hazards):
            return case
        return _case(name for name, phrase in self.phrases.items() if phrase in cause)

    def catalogued(self, traits: Traits) -> Iterable[tuple[Traits, str]]:
        file, scenario = self.table
        rows = self.kind.table(file.read_text())
        ids = sorted(
            (id for id, row in rows.items() if traits <= row), key=lambda id: len(rows[id])
        )
        return [(traits, f"{scenario}/{id}") for id in ids[:_ROWS_TRIED]]
