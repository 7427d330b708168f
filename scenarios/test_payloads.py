"""Every pair of hazards that an update can have, in the rows of payloads.tsv."""

from pathlib import Path

from mountgate.harness import case, scenario, variants
from mountgate.spec.updates import Update

FLAWS = {
    "rewrites-single-change": ({"same-length"}, set()),
    "scrubs-old-generation": ({"all-keys"}, set()),
    "compares-as-text": ({"not-text"}, set()),
    "ignores-mode-changes": ({"mode-only"}, set()),
    "stages-secret-openly": ({"private"}, {"config-map"}),
    "narrows-mode-after-creating": ({"one-private"}, {"config-map"}),
    "applies-fs-group-after-staging": ({"root-stranger", "group-mode"}, set()),
    "leaves-payload-in-tmp": (set(), {"config-map"}),
    "takes-group-zero-for-unset": ({"root-group", "private"}, set()),
    "removes-file-mount-points": ({"file-apart"}, set()),
    "reuses-staging-directory": ({"superseded", "reshuffled"}, set()),
    "ignores-write-errors": ({"io-error"}, set()),
}
"""The first row that has the one set of hazards, and none of the other, must catch the flaw."""


def rows():
    uncaught = dict(FLAWS)
    for id, update in Update.table(Path(__file__).with_name("payloads.tsv").read_text()).items():
        catches = [
            flaw for flaw, (has, lacks) in uncaught.items() if has <= update and not lacks & update
        ]
        uncaught = {flaw: needed for flaw, needed in uncaught.items() if flaw not in catches}
        usual = "keeps-orphaned-generations" if update.of("interruption") else "rewrites-every-sync"
        hazards = ", ".join(update.phrases) or "no hazard"
        is_killed = not update.isdisjoint({"killed", "superseded"})
        differences = {
            "level": "strict" if update.why_strict else "core",
            "evidence": update.why_strict,
            "catches": catches or [usual],
            "needs": ["second-id", "stepping", *["own-node"] * is_killed],
            "claim": f"Every state is sound in an update with {hazards}.",
        }
        yield id, case(update, **differences)


@scenario(profile="writer", level="core")
@variants(hazards=dict(rows()))
def test_update(updates, hazards):
    """At every step a reader finds one whole payload, and a stranger no secret."""
    updates.judge(*hazards)
