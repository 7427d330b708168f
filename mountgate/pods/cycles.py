"""The loop of a scenario."""

from collections import Counter
from collections.abc import Iterator

from mountgate.pods import footprint
from mountgate.pods.node import Node

_FURTHER_CYCLES = (16, 32, 64)
"""Growth is without bound if it goes on in each of these stretches."""
_CYCLES_FOR_A_BYTE = 4
"""Slower growth than this is a counter that gains a digit."""


class Cycles:
    """Counts a scenario's rounds from 1, and fails if a container's mounts change in one."""

    def __init__(self, node: Node, count: int) -> None:
        self._node = node
        self.count = count
        self.current: int | None = None

    def __iter__(self) -> Iterator[int]:
        return self._from(1)

    @property
    def most(self) -> int:
        """The highest number that `leaving_nothing` can yield."""
        return self.count + sum(_FURTHER_CYCLES)

    def at_least(self, count: int) -> "Cycles":
        """Make at least so many cycles, whatever --cycles says."""
        self.count = max(self.count, count)
        return self

    def leaving_nothing(self) -> Iterator[int]:
        """Make the cycles, and fail if they make the kubelet root grow without bound.

        While it grows, up to 112 more cycles follow, to see whether that stops.
        """
        first = self._node.footprint()
        yield from self
        limits = first.totals
        for stretch in _FURTHER_CYCLES:
            if not (grown := footprint.beyond(self._node.footprint, limits)):
                return
            limits = (limits | grown.totals) + Counter(bytes=stretch // _CYCLES_FOR_A_BYTE)
            self.count += stretch
            yield from self._from(self.count - stretch + 1)
        if grown := footprint.beyond(self._node.footprint, limits):
            raise grown.growth_since(first)

    def _from(self, first: int) -> Iterator[int]:
        for cycle in range(first, self.count + 1):
            self.current = cycle
            yield cycle
            self._node.assert_same_mount_points()
        self.current = None
