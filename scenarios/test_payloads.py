"""Every pair of hazards that an update can have, in the rows of payloads.tsv."""

from pathlib import Path

from mountgate.harness import case, scenario, variants
from mountgate.writer.hazards import Update

RULE = "Throughout an update, readers find whole files, and other users cannot read a secret."

FLAWS = {
    "rewrites-single-change": ({"same-length"}, set()),
    "scrubs-old-generation": ({"all-keys"}, set()),
    "stages-secret-openly": (set(), {"config-map"}),
    "narrows-mode-after-creating": ({"one-private"}, {"config-map"}),
    "applies-fs-group-after-staging": ({"group-mode"}, {"config-map"}),
    "leaves-payload-in-tmp": (set(), {"config-map"}),
    "takes-group-zero-for-unset": ({"private"}, set()),
    "reuses-staging-directory": ({"reshuffled"}, set()),
    "ignores-write-errors": ({"io-error"}, set()),
}
"""What a row must have and must lack to catch each flaw, besides the hazard that names it."""


def rows():
    table = Update.table(Path(__file__).with_name("payloads.tsv").read_text())
    catches = Update.catches(table, FLAWS)
    for id, update in table.items():
        usual = "keeps-orphaned-generations" if update.of("interruption") else "rewrites-every-sync"
        hazards = ", ".join(update.phrases) or "nothing unusual"
        differences = {
            "level": "strict" if update.why_strict else "core",
            "evidence": update.why_strict,
            "catches": catches[id] or [usual],
            "patience": 4 if "many-keys" in update else 1,
            "needs": update.needs,
            "claim": f"{RULE} This update has {hazards}.",
        }
        yield id, case(update, **differences)


@scenario(profile="writer", level="core")
@variants(hazards=dict(rows()))
def test_update(updates, hazards):
    """Throughout an update a reader finds all old files or all new, and no other user a secret."""
    updates.judge(*hazards)
