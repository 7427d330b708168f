"""Add rows to scenarios/combined.tsv until it covers every pair: python tools/extend_table.py

Rows are never changed or removed, since their ids are public.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from mountgate.spec.hazards import DIMENSIONS, Hazards

TABLE = Path(__file__).parent.parent / "scenarios" / "combined.tsv"


_OF_THE_VOLUME = ("place", "backing", "arrangement", "propagation", "path", "source", "holder")


class Tier(NamedTuple):
    allows: Callable[[Hazards], bool]
    dimensions: Collection[str] = tuple(DIMENSIONS)


def _is_core(node: Hazards) -> bool:
    return not node.why_strict and "elsewhere" not in node


def _is_harmless(node: Hazards) -> bool:
    return not node.known_harm and node.isdisjoint({"elsewhere", "hung-fuse"})


TIERS = [
    Tier(lambda node: _is_core(node) and not node.stops and not node.may_refuse),
    Tier(_is_core),
    Tier(lambda node: _is_harmless(node) and not node.stops and not node.may_refuse),
    Tier(_is_harmless),
    Tier(lambda node: node.isdisjoint({"elsewhere", "hung-fuse"})),
    Tier(lambda node: "hung-fuse" not in node),
    Tier(lambda node: True),
    Tier(lambda node: _is_harmless(node) and node.can_lose_data, _OF_THE_VOLUME),
]
"""Each pair is covered in the first tier that allows it.

So a pair of core hazards is in a core node, and a pair that stops nobody is in a node that a sound
teardown cleans. Then come the hazards that keep harm from deciding, that many commands ignore, or
that take seconds. Last, each pair on one mount is also put on a volume that has data to lose.
"""


def rows() -> dict[str, Hazards]:
    lines = (line.split("\t") for line in TABLE.read_text().splitlines() if line[0] != "#")
    return {id: Hazards.named(*names.split()) for id, names in lines}


def _can_occur(names: set[str], tier: Tier) -> bool:
    """An odd name for the root needs a third hazard, which gives the root such a name."""
    nodes = (Hazards((*names, *third)) for third in ([], ["linked-root"], ["elsewhere"]))
    return any(node.is_possible and tier.allows(node) for node in nodes)


def uncovered(table: list[Hazards], tier: Tier) -> set[tuple[str, str]]:
    names = [name for dimension in tier.dimensions for name in DIMENSIONS[dimension]]
    pairs = {pair for pair in itertools.combinations(names, 2) if _can_occur({*pair}, tier)}
    return pairs - {
        pair for row in filter(tier.allows, table) for pair in itertools.combinations(row, 2)
    }


def with_witnesses(row: Hazards) -> Hazards:
    """Add the hazards that only make harm visible, so that they need not be one of a pair.

    A volume from the root's disk is lost to a script that misses mounts and relies on
    `rm --one-file-system`. A bystander is killed by one that frees a busy mount too widely.
    """
    return row.plus(["same-disk-neighbour"] * ("alone" not in row) + ["bystander"] * row.stops)


def _more_rows(table: list[Hazards], tier: Tier) -> Iterator[Hazards]:
    import covertable

    def can_occur(*dimensions: str) -> dict[str, object]:
        @functools.cache
        def holds(*values: str) -> bool:
            names = {*values} - {""}
            return _can_occur(names, tier) if len(values) == 2 else Hazards(names).is_possible

        def evaluate(row: dict[str, str]) -> bool:
            return holds(*(row[dimension] for dimension in dimensions))

        return {"operator": "fn", "requires": dimensions, "evaluate": evaluate}

    factors = {
        dimension: ["", *(name for name in values if _can_occur({name}, tier))]
        for dimension, values in DIMENSIONS.items()
        if dimension in tier.dimensions
    }
    clashing = [
        can_occur(one, other)
        for one, other in itertools.combinations(factors, 2)
        if not all(
            _can_occur({*pair} - {""}, tier)
            for pair in itertools.product(factors[one], factors[other])
        )
    ]
    known = [{name: row.of(name) for name in factors} for row in filter(tier.allows, table)]
    made = covertable.make(
        factors,
        presets=known,
        constraints=clashing + [can_occur("root", "address", "root name")] * ("root" in factors),
        weights={name: {0: 10} for name in factors},
    )
    for row in (Hazards(filter(None, values.values())) for values in made[len(known) :]):
        yield with_witnesses(row)


def _id(number: int, row: Hazards, new_pairs: set[tuple[str, str]]) -> str:
    """Name a row after its number, and the two hazards that most of its new pairs have."""
    ranked = sorted(row, key=lambda name: -sum(name in pair for pair in new_pairs))
    return "-".join((f"{number:03}", *Hazards(ranked[:2])))


def main() -> None:
    table = list(rows().values())
    with TABLE.open("a") as file:
        for tier in TIERS:
            if not (missing := uncovered(table, tier)):
                continue
            for row in _more_rows(table, tier):
                if new_pairs := missing & {*itertools.combinations(row, 2)}:
                    missing -= new_pairs
                    table.append(row)
                    print(_id(len(table), row, new_pairs), " ".join(row), sep="\t", file=file)
            print(f"{len(table)} rows, {len(missing)} pairs of this tier uncovered", flush=True)


if __name__ == "__main__":
    main()
