"""Find the operations that only repeat others with new numbers, so that a script can loop."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation

_FEWEST_ROUNDS = 5
_LONGEST_ROUND = 3
_NUMBERS = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d+|x{8,}")
_REPEATABLE = (op.MountFilesystem, op.BindMount, op.SetPropagation, op.WriteFile, op.MakeLink)
_DIGITS = 4


class Counter(NamedTuple):
    """The part of a path that tells one round from the next."""

    component: str

    def split(self, path: str) -> list[str]:
        """Return what stands before and after the round's number, or else the whole path."""
        before, found, after = f"{path}/".rpartition(f"/{self.component}/")
        if not found:
            return [path]
        return [f"{before}/{self.component[:-_DIGITS]}", f"/{after}"[:-1]]


class Stretch(NamedTuple):
    indices: range
    rounds: int = 1
    counter: Counter | None = None

    @property
    def first_round(self) -> range:
        return self.indices[: len(self.indices) // self.rounds]


def _counter(first: Operation, second: Operation) -> Counter | None:
    one, other = (str(each._asdict()["path"]).split("/") for each in (first, second))
    return next((Counter(a) for a, b in zip(one, other, strict=True) if a != b), None)


def stretches(operations: Sequence[Operation]) -> Iterator[Stretch]:
    """Divide the operations into loops and single ones."""
    shapes = [
        _NUMBERS.sub("", repr(each)) if isinstance(each, _REPEATABLE) else index
        for index, each in enumerate(operations)
    ]
    start = 0
    while start < len(operations):
        stretch = Stretch(range(start, start + 1))
        for size in range(1, _LONGEST_ROUND + 1):
            first, end = shapes[start : start + size], start + size
            while len(first) == size and shapes[end : end + size] == first:
                end += size
            if (rounds := (end - start) // size) >= _FEWEST_ROUNDS:
                counter = _counter(operations[start], operations[start + size])
                stretch = Stretch(range(start, end), rounds, counter)
                break
        yield stretch
        start = stretch.indices.stop
