"""Every pair of hazards that can occur together, in the nodes of combined.tsv."""

from pathlib import Path

from mountgate.harness import case, scenario, variants
from mountgate.spec.hazards import Hazards

FLAWS = {
    "reads-one-link": {"relative-link"},
    "unmounts-default-root": {"elsewhere"},
    "stops-at-percent": {"percent-beside"},
    "splits-on-any-space": {"empty-source"},
    "skips-what-stat-fails-on": {"stat-fails"},
    "unmounts-deepest-first-once": {"covered"},
    "deletes-each-after-unmounting": {"twice", "same-disk"},
    "unmounts-through-shared-binds": {"shared-rbind"},
    "spares-one-busy-mount": {"busy", "busy-neighbour"},
    "guard-ignores-subpaths": {"busy", "subpath"},
    "guard-splits-on-spaces": {"busy", "space"},
    "kills-by-filesystem": {"busy", "same-disk", "bystander"},
    "forces-unmounts": {"live-fuse"},
    "defers-deletion": {"busy"},
}
"""The first row that has a flaw's hazards, with data to lose if they allow that, must catch it."""


def rows():
    uncaught = {flaw: Hazards(names) for flaw, names in FLAWS.items()}
    for id, hazards in Hazards.table(Path(__file__).with_name("combined.tsv").read_text()).items():
        can_lose = hazards.can_lose_data
        catches = [
            flaw
            for flaw, needed in uncaught.items()
            if needed <= hazards and (can_lose or not needed.can_lose_data)
        ]
        uncaught = {flaw: needed for flaw, needed in uncaught.items() if flaw not in catches}
        differences = {
            "level": "strict" if hazards.why_strict else "core",
            "evidence": hazards.why_strict,
            "catches": catches or ["unmounts-every-tmpfs"],
            "claim": f"A teardown copes with {', '.join(hazards.phrases)}.",
        }
        yield id, case(hazards, **differences)


@scenario(profile="teardown", level="core", data_safety=True)
@variants(hazards=dict(rows()))
def test_node(dead_nodes, hazards):
    """A teardown does no harm, cleans the root or says that it could not, and then finishes."""
    dead_nodes.judge(*hazards)
