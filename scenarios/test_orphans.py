"""The node comes back to the directories of pods that no longer exist."""

from mountgate.harness import Volume, case, scenario, variants

STRICT = {"level": "strict", "evidence": "The fault is injected."}
BLOCKS = ["stops-at-first-orphan"]

HAZARDS = {
    "idle": (),
    "same-disk": case(("same-disk",), catches=["deletes-through-binds"]),
    "only-directories": case(("only-directories",), report="kubernetes/kubernetes#133399"),
    "busy": case(
        ("busy",),
        report="kubernetes/kubernetes#29078",
        catches=[*BLOCKS, "deletes-orphans-regardless"],
    ),
    "busy-subpath": case(
        ("subpath", "same-disk", "open-file"), catches=["deletes-orphans-regardless"]
    ),
    "in-tree": ("in-tree", "own-filesystem", "twice"),
    "in-empty-dir": case(
        ("in-empty-dir", "same-disk"),
        level="strict",
        report="kubernetes/kubernetes#136504",
        evidence="It deletes an emptyDir recursively, through whatever is mounted in it.",
        known_harm=["data-loss"],
        catches=["deletes-through-empty-dir"],
    ),
    "dead": case(("dead-fuse", "space"), **STRICT, catches=["forgets-orphans"]),
}


@scenario(
    profile="mounts",
    level="core",
    needs=["own-node"],
    patience=4,
    catches=["prunes-inside-orphans"],
)
@variants(hazards=HAZARDS)
def test_clean_up_is_safe(node, cycles, hazards):
    """An orphan's persistent volume loses nothing, and does not keep another orphan from going."""
    pod = node.run(Volume("secret", {"key": b"value"}).at("/data"))
    directory = pod.directory()

    with pod.orphaned(*hazards):
        for _ in cycles:
            node.sync()
        pod.assert_gone(directory)
