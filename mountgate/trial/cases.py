"""A case is the body of a scenario, as data: calls on one fixture, and its variants."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from hypothesis import strategies

T = TypeVar("T")


class Step(NamedTuple):
    verb: str
    arguments: tuple[Any, ...] = ()

    def take(self, fixture: object) -> None:
        getattr(fixture, self.verb)(*self.arguments)


class Case(NamedTuple):
    steps: tuple[Step, ...]
    variants: tuple[tuple[str, Any], ...] = ()
    """Fixtures that have another value than their own, such as `root`."""

    def with_step(self, index: int, *steps: Step) -> "Case":
        """Replace one step with any number of others."""
        return self._replace(steps=(*self.steps[:index], *steps, *self.steps[index + 1 :]))

    def shorter(self) -> Iterator["Case"]:
        """Yield it without a variant, or without some steps. Long runs of them go first."""
        for variant in self.variants:
            yield self._replace(variants=tuple(each for each in self.variants if each != variant))
        for length in (4, 2, 1):
            for end in range(len(self.steps), length - 1, -1 if length < 4 else -2):
                if length < len(self.steps):
                    yield self._replace(steps=self.steps[: end - length] + self.steps[end:])


class Dice:
    """Draws from Hypothesis. Its plainest draws make no chance come up, and pick the first."""

    def __init__(self, draw: strategies.DrawFn) -> None:
        self._draw = draw

    def below(self, count: int) -> int:
        return self._draw(strategies.integers(0, count - 1))

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.below(len(choices))]

    def weighted(self, weights: dict[T, int]) -> T:
        return self.pick([choice for choice, weight in weights.items() for _ in range(weight)])
