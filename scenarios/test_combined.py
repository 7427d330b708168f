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
"""The hazards that a row must have to catch each of these flaws."""


def rows():
    table = Hazards.table(Path(__file__).with_name("combined.tsv").read_text())
    catches = Hazards.catches(table, {flaw: (has, set()) for flaw, has in FLAWS.items()})
    for id, hazards in table.items():
        differences = {
            "level": "strict" if hazards.why_strict else "core",
            "evidence": hazards.why_strict,
            "catches": catches[id] or ["unmounts-every-tmpfs"],
            "claim": f"A teardown copes with {', '.join(hazards.phrases)}.",
        }
        yield id, case(hazards, **differences)


@scenario(profile="teardown", level="core", data_safety=True)
@variants(hazards=dict(rows()))
def test_node(dead_nodes, hazards):
    """A teardown does no harm, cleans the root or says that it could not, and then finishes."""
    dead_nodes.judge(*hazards)
