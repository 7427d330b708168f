"""Every pair of hazards that can occur together, in the nodes of combined.tsv."""

from pathlib import Path

from mountgate.harness import case, scenario, variants
from mountgate.teardown.hazards import Hazards

RULE = (
    "A teardown loses no data, leaves other mounts and processes alone, "
    "and either empties the kubelet root or exits non-zero."
)

FLAWS = {
    "stops-at-percent": {"percent-beside"},
    "deletes-each-after-unmounting": {"twice", "same-disk"},
    "spares-one-busy-mount": {"busy"},
    "wipes-secrets-in-use": {"busy"},
    "guard-ignores-subpaths": {"busy", "subpath"},
    "guard-splits-on-spaces": {"busy", "space"},
    "kills-by-filesystem": {"busy", "same-disk"},
    "defers-deletion": {"busy"},
    "takes-directories-for-empty": {"own-filesystem"},
}
"""The hazards that a row must have to catch each flaw, besides the hazard that names it."""


def rows():
    table = Hazards.table(Path(__file__).with_name("combined.tsv").read_text())
    catches = Hazards.catches(table, {flaw: (has, set()) for flaw, has in FLAWS.items()})
    for id, hazards in table.items():
        differences = {
            "level": "strict" if hazards.why_strict else "core",
            "evidence": hazards.why_strict,
            "catches": catches[id] or ["unmounts-every-tmpfs"],
            "patience": 10 if "many-pods" in hazards else 1,
            "claim": f"{RULE} This node has {', '.join(hazards.phrases)}.",
        }
        yield id, case(hazards, **differences)


@scenario(profile="teardown", level="core", data_safety=True)
@variants(hazards=dict(rows()))
def test_node(dead_nodes, hazards):
    """A teardown destroys no data, fails if it cannot clean the root, and succeeds once it can."""
    dead_nodes.judge(*hazards)
