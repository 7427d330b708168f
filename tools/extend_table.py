"""Add rows to scenarios/combined.tsv until it covers every pair: python tools/extend_table.py

Rows are never changed or removed, since their ids are public.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from mountgate.spec.hazards import DIMENSIONS, HAZARDS, Hazards

TABLE = Path(__file__).parent.parent / "scenarios" / "combined.tsv"


Tier = Callable[[Hazards], bool]


def _is_core(node: Hazards) -> bool:
    return not node.why_strict and "elsewhere" not in node


def _is_harmless(node: Hazards) -> bool:
    return not node.known_harm and node.isdisjoint({"elsewhere", "hung-fuse"})


TIERS: list[Tier] = [
    lambda node: _is_core(node) and not node.stops and not node.may_refuse,
    _is_core,
    lambda node: _is_harmless(node) and not node.stops and not node.may_refuse,
    _is_harmless,
    lambda node: node.isdisjoint({"elsewhere", "hung-fuse"}),
    lambda node: "hung-fuse" not in node,
    lambda node: True,
]
"""Each pair is covered in the first tier that allows it.

So a pair of core hazards is in a core node, and a pair that stops nobody is in a node that a sound
teardown cleans. Last come the hazards that keep harm from deciding, that many commands ignore, or
that take seconds.
"""


def rows() -> dict[str, Hazards]:
    lines = (line.split("\t") for line in TABLE.read_text().splitlines() if line[0] != "#")
    return {id: Hazards.named(*names.split()) for id, names in lines}


def _can_occur(names: set[str], allowed: Tier) -> bool:
    """An odd name for the root needs a third hazard, which gives the root such a name."""
    nodes = (Hazards((*names, *third)) for third in ([], ["linked-root"], ["elsewhere"]))
    return any(node.is_possible and allowed(node) for node in nodes)


def uncovered(table: list[Hazards], allowed: Tier) -> set[tuple[str, str]]:
    pairs = {pair for pair in itertools.combinations(HAZARDS, 2) if _can_occur({*pair}, allowed)}
    return pairs - {
        pair for row in filter(allowed, table) for pair in itertools.combinations(row, 2)
    }


def with_witnesses(row: Hazards) -> Hazards:
    """Add the hazards that only make harm visible, so that they need not be one of a pair.

    A volume from the root's disk is lost to a script that misses mounts and relies on
    `rm --one-file-system`. A bystander is killed by one that frees a busy mount too widely.
    """
    return row.plus(["same-disk-neighbour"] * ("alone" not in row) + ["bystander"] * row.stops)


def _more_rows(table: list[Hazards], allowed: Tier) -> Iterator[Hazards]:
    import covertable

    def can_occur(*dimensions: str) -> dict[str, object]:
        @functools.cache
        def holds(*values: str) -> bool:
            names = {*values} - {""}
            return _can_occur(names, allowed) if len(values) == 2 else Hazards(names).is_possible

        def evaluate(row: dict[str, str]) -> bool:
            return holds(*(row[dimension] for dimension in dimensions))

        return {"operator": "fn", "requires": dimensions, "evaluate": evaluate}

    factors = {
        dimension: ["", *(name for name in values if _can_occur({name}, allowed))]
        for dimension, values in DIMENSIONS.items()
    }
    clashing = [
        can_occur(one, other)
        for one, other in itertools.combinations(factors, 2)
        if not all(
            _can_occur({*pair} - {""}, allowed)
            for pair in itertools.product(factors[one], factors[other])
        )
    ]
    known = [{name: row.of(name) for name in factors} for row in filter(allowed, table)]
    made = covertable.make(
        factors,
        presets=known,
        constraints=[*clashing, can_occur("root", "address", "root name")],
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
        for allowed in TIERS:
            if not (missing := uncovered(table, allowed)):
                continue
            for row in _more_rows(table, allowed):
                if new_pairs := missing & {*itertools.combinations(row, 2)}:
                    missing -= new_pairs
                    table.append(row)
                    print(_id(len(table), row, new_pairs), " ".join(row), sep="\t", file=file)
            print(f"{len(table)} rows, {len(missing)} pairs of this tier uncovered", flush=True)


if __name__ == "__main__":
    main()
