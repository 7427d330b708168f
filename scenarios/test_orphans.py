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


@scenario(
    profile="mounts",
    level="strict",
    needs=["own-node"],
    patience=4,
    report="kubernetes/kubernetes#135698",
    catches=["forgets-host-path-subpaths"],
    evidence="A hostPath has no directory in the pod, so nothing unmounts its subPath.",
)
def test_subpath_of_host_path_goes(node):
    """A pod that is deleted while the agent is down leaves no subPath of a hostPath behind."""
    node.write(file := f"{node.scratch}/logs/theirs", b"the node's own")
    host = Volume("hostPath", host_path=node.scratch, name="host")
    pod = node.run(Volume("emptyDir").at("/data"), host.at("/logs", sub_path="logs"))
    directory = pod.directory()

    with node.stopped():
        pod.delete()

    node.assert_intact({file: b"the node's own"})
    pod.assert_gone(directory)
