"""Add rows to the tables in scenarios/ until they cover every pair: python tools/extend_table.py

Rows are never changed or removed, since their ids are public.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mountgate.csi.disks.hazards import ODD, DiskHazards
from mountgate.csi.shares.hazards import ShareHazards
from mountgate.teardown.hazards import VOLUME_DIMENSIONS, Hazards
from mountgate.trial.combinations import Combination
from mountgate.writer.hazards import Update

SCENARIOS = Path(__file__).parent.parent / "scenarios"

_OF_THE_VOLUME = {*VOLUME_DIMENSIONS} - {"contents"}


class Tier(NamedTuple):
    """Each pair is covered in the first tier that allows it."""

    allows: Callable[[Any], bool]
    dimensions: Collection[str] = ()
    """All, if none is named."""


def _is_core(node: Hazards) -> bool:
    return not node.why_strict and "elsewhere" not in node


def _is_ordinary(node: Hazards) -> bool:
    """Each of these fails many commands by itself, and so hides what the others would show."""
    return node.isdisjoint({"spaced-root", "shared-rbind", "elsewhere", "hung-fuse"})


def _must_come_clean(node: Hazards) -> bool:
    return not node.stops and not node.may_refuse


def _without_many_pods(tier: Tier) -> Tier:
    return Tier(lambda node: "many-pods" not in node and tier.allows(node), tier.dimensions)


_OF_ANY_SIZE = [
    Tier(lambda node: _is_core(node) and _must_come_clean(node)),
    Tier(_is_core),
    Tier(lambda node: _is_ordinary(node) and _must_come_clean(node)),
    Tier(_is_ordinary),
    Tier(lambda node: node.isdisjoint({"elsewhere", "hung-fuse"})),
    Tier(lambda node: "hung-fuse" not in node),
    Tier(lambda node: True),
]
_NODE_TIERS = [
    *map(_without_many_pods, _OF_ANY_SIZE),
    *_OF_ANY_SIZE,
    Tier(lambda node: _is_ordinary(node) and node.can_lose_data, _OF_THE_VOLUME),
]
"""A pair of core hazards is in a core node, and a pair that stops nobody is in a node that a sound
teardown cleans. Then come the hazards that hide others, that many commands ignore, or that take
seconds. Hundreds of pods are only in the rows that their own pairs need. Last, each pair on one
mount is also put on a volume that has data to lose.
"""


_UPDATE_TIERS = [
    Tier(lambda update: not update.why_strict and update.kind == "secret"),
    Tier(lambda update: not update.why_strict),
    Tier(lambda update: not update.of("interruption")),
    Tier(lambda update: True),
]
"""Core hazards meet in core rows, and in a secret, of which more is asked. Last come the
interruptions, which take an update for every step."""


def _can_be_harmed(disk: DiskHazards) -> bool:
    return disk.isdisjoint({"read-only", "raw"})


_DISK_TIERS = [
    Tier(lambda disk: not disk.why_strict and disk.isdisjoint({*ODD, "raw", "blank"})),
    Tier(lambda disk: not disk.why_strict and _can_be_harmed(disk)),
    Tier(lambda disk: not disk.why_strict and "read-only" not in disk),
    Tier(lambda disk: not disk.why_strict),
    Tier(lambda disk: _can_be_harmed(disk) and disk.isdisjoint(ODD)),
    Tier(lambda disk: _can_be_harmed(disk)),
    Tier(lambda disk: not {"raw", "read-only"} <= disk),
    Tier(lambda disk: True),
]
"""A pair is first put on a disk that has data to lose and that a plugin must accept. A disk that
may be refused, is read-only or is raw hides most of what the other hazards would show."""


_SHARE_TIERS = [
    Tier(lambda share: not share.why_strict),
    Tier(lambda share: "hung" not in share),
    Tier(lambda share: True),
]
"""A row in which the server hangs can take seconds, so there are as few of those as can be."""


def _with_fault(row: ShareHazards) -> ShareHazards:
    """Most of a share's hazards mean little while its server is sound."""
    with_fault = (row.plus([fault]) for fault in ("dead", "stale"))
    as_strict = (each for each in with_fault if bool(each.why_strict) == bool(row.why_strict))
    return next((each for each in as_strict if each.is_possible), row)


def _with_witnesses(row: Hazards) -> Hazards:
    """Add the hazards that only make harm visible, so that they need not be one of a pair.

    A volume from the root's disk is lost to a script that misses mounts and relies on
    `rm --one-file-system`. A bystander is killed by one that frees a busy mount too widely.
    """
    if not row.is_possible:  # The tier of one volume has no roots, and some of its pairs need one.
        row = row.plus(["linked-root"])
    if "alone" not in row:
        row = row.plus(["same-disk-neighbour"])
    return row.plus(["bystander"]) if row.stops else row


class TableFile(NamedTuple):
    file: str
    kind: type[Combination]
    tiers: Sequence[Tier]
    pairs_plain: bool = False
    """Having no hazard of a dimension counts as a value too."""
    thirds: Sequence[str] = ()
    """Hazards without one of which some pairs cannot occur."""
    triples: Sequence[Sequence[str]] = ()
    """The dimensions in which that is so."""
    completed: Callable[[Any], Combination] = lambda row: row

    def rows(self) -> dict[str, Any]:
        return self.kind.table((SCENARIOS / self.file).read_text())

    def pairs(self, row: Combination) -> set[tuple[str, str]]:
        values = (value or self._plain(name) for name, value in self._values(row).items())
        return {*itertools.combinations(filter(None, values), 2)}

    def _values(self, row: Combination) -> dict[str, str]:
        return {
            choice: next((name for name in names if name in row), "")
            for choice, names in self.kind.choices.items()
        }

    def uncovered(self, rows: Collection[Combination], tier: Tier) -> set[tuple[str, str]]:
        dimensions = [
            [*values, *filter(None, [self._plain(name)])]
            for name, values in self._dimensions(tier).items()
        ]
        pairs = {
            pair
            for one, other in itertools.combinations(dimensions, 2)
            for pair in itertools.product(one, other)
            if self._occur({*pair} & self.kind.hazards.keys(), tier)
        }
        return pairs.difference(*map(self.pairs, filter(tier.allows, rows)))

    def _plain(self, dimension: str) -> str:
        return f"plain {dimension}" if self.pairs_plain else ""

    def extend(self) -> None:
        rows = list(self.rows().values())
        with (SCENARIOS / self.file).open("a") as file:
            for tier in self.tiers:
                if not (missing := self.uncovered(rows, tier)):
                    continue
                for row in self._more_rows(rows, tier):
                    if new_pairs := missing & self.pairs(row):
                        missing -= new_pairs
                        rows.append(row)
                        print(_id(len(rows), row, new_pairs), " ".join(row), sep="\t", file=file)
                print(f"{self.file}: {len(rows)} rows, {len(missing)} pairs of this tier uncovered")

    def _dimensions(self, tier: Tier) -> dict[str, Collection[str]]:
        """Return the tier's dimensions. Each hazard of a mixable one counts as a dimension."""
        wanted = tier.dimensions or self.kind.dimensions
        names = {name for dimension in wanted for name in self.kind.dimensions[dimension]}
        return {choice: each for choice, each in self.kind.choices.items() if each[0] in names}

    def _occur(self, names: set[str], tier: Tier) -> bool:
        cases = (self.kind((*names, *third)) for third in ([], *([each] for each in self.thirds)))
        return any(case.is_possible and tier.allows(case) for case in cases)

    def _more_rows(self, rows: list[Combination], tier: Tier) -> Iterator[Combination]:
        import covertable

        def can_occur(*dimensions: str) -> dict[str, object]:
            @functools.cache
            def holds(*values: str) -> bool:
                names = {*values} - {""}
                return (
                    self._occur(names, tier) if len(values) == 2 else self.kind(names).is_possible
                )

            def evaluate(row: dict[str, str]) -> bool:
                return holds(*(row[dimension] for dimension in dimensions))

            return {"operator": "fn", "requires": dimensions, "evaluate": evaluate}

        factors = {
            dimension: ["", *(name for name in values if self._occur({name}, tier))]
            for dimension, values in self._dimensions(tier).items()
        }
        constraints = [
            can_occur(one, other)
            for one, other in itertools.combinations(factors, 2)
            if not all(
                self._occur({*pair} - {""}, tier)
                for pair in itertools.product(factors[one], factors[other])
            )
        ]
        constraints += [can_occur(*each) for each in self.triples if factors.keys() >= {*each}]
        allowed = map(self._values, filter(tier.allows, rows))
        known = [{name: values[name] for name in factors} for values in allowed]
        weights = {name: {0: 10} for name in factors}
        made = covertable.make(factors, presets=known, constraints=constraints, weights=weights)
        for values in made[len(known) :]:
            yield self.completed(self.kind(filter(None, values.values())))


def _id(number: int, row: Combination, new_pairs: set[tuple[str, str]]) -> str:
    """Name a row after its number, and the two hazards that most of its new pairs have."""
    ranked = sorted(row, key=lambda name: -sum(name in pair for pair in new_pairs))
    return "-".join((f"{number:03}", *(type(row)(ranked[:2]) or ["plain"])))


NODES = TableFile(
    "combined.tsv",
    Hazards,
    _NODE_TIERS,
    thirds=("linked-root", "elsewhere"),
    triples=[("root", "address", "root name"), ("root", "backing", "source")],
    completed=_with_witnesses,
)
UPDATES = TableFile(
    "payloads.tsv", Update, _UPDATE_TIERS, pairs_plain=True, completed=Update.with_witnesses
)
DISKS = TableFile("disks.tsv", DiskHazards, _DISK_TIERS)
SHARES = TableFile("shares.tsv", ShareHazards, _SHARE_TIERS, completed=_with_fault)

if __name__ == "__main__":
    NODES.extend()
    UPDATES.extend()
    DISKS.extend()
    SHARES.extend()
