"""An example of a search is a scenario's body as data: calls on one fixture, and its variants."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Operation(NamedTuple):
    verb: str
    arguments: tuple[Any, ...] = ()

    def take(self, fixture: object) -> None:
        getattr(fixture, self.verb)(*self.arguments)


class Example(NamedTuple):
    steps: tuple[Operation, ...]
    variants: tuple[tuple[str, Any], ...] = ()
    """Fixtures that have another value than their own, such as `root`."""

    def with_step(self, index: int, *steps: Operation) -> "Example":
        """Replace one step with any number of others."""
        return self._replace(steps=(*self.steps[:index], *steps, *self.steps[index + 1 :]))

    def shorter(self) -> Iterator["Example"]:
        """Yield it without a variant, or without some steps. Long runs of them go first."""
        for variant in self.variants:
            yield self._replace(variants=tuple(each for each in self.variants if each != variant))
        for length in (4, 2, 1):
            for end in range(len(self.steps), length - 1, -1 if length < 4 else -2):
                if length < len(self.steps):
                    yield self._replace(steps=self.steps[: end - length] + self.steps[end:])
