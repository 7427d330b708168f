"""The node comes back to the directories of pods that no longer exist."""

from pathlib import Path

from mountgate.harness import Volume, case, scenario, variants
from mountgate.teardown.hazards import RAW_VOLUMES, Hazards
from mountgate.teardown.orphans.cases import APART, VOLUME_HAZARDS, OrphanNode, nodes_for

STRICT = {"level": "strict", "evidence": "mountgate causes this fault on purpose."}
UNPROMISED = {"level": "strict", "evidence": "Kubernetes does not promise to cope with it."}
GIVES_UP = ["gives-up-when-stat-fails"]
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
        evidence="The kubelet deletes an emptyDir recursively, through whatever is mounted in it.",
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
    """An orphaned pod's persistent volume loses no data, and other orphans are still removed."""
    pod = node.run(Volume("secret", {"key": b"value"}).at("/data"))
    directory = pod.directory()

    with pod.orphaned(*hazards):
        for _ in cycles:
            node.sync()
        pod.assert_gone(directory)


def one_orphan(*hazards):
    return OrphanNode.like(Hazards.named(*hazards))


def crowded_nodes():
    table = Hazards.table(Path(__file__).with_name("combined.tsv").read_text())
    # A row with a raw volume is there for that, and has no new pair on its other volume.
    for id, described in nodes_for(r for r in table.values() if not r & RAW_VOLUMES).items():
        yield id, case(described, **(UNPROMISED if described.is_strict else {}))


def cannot_start(*hazards, catches):
    evidence = "The kubelet cannot parse that row of the mount table, and exits as it starts."
    return case(one_orphan(*hazards), level="strict", evidence=evidence, catches=[catches])


NODES = {
    **dict(crowded_nodes()),
    "stacked": case(
        one_orphan("in-tree", "same-disk", "stacked"), catches=["unmounts-orphans-once"]
    ),
    "many-pods": case(one_orphan("many-pods"), catches=["gives-up-on-many-orphans"]),
    "raw-volumes": case(one_orphan(*RAW_VOLUMES)),
    "shared-rbind": case(
        one_orphan("in-tree", "shared-rbind"),
        **UNPROMISED,
        catches=["detaches-orphans-while-shared"],
    ),
    "hung-fuse": case(one_orphan("in-tree", "hung-fuse"), **STRICT, catches=GIVES_UP),
    "bytes": cannot_start("in-tree", "bytes", catches="splits-table-on-unicode-space"),
    "empty-source": cannot_start("in-tree", "empty-source", catches="refuses-empty-source"),
    "empty-source-beside": cannot_start("empty-source-beside", catches="refuses-empty-source"),
}


@scenario(profile="mounts", level="core", patience=4, catches=["follows-device-links"])
@variants(described=NODES)
def test_every_hazard(orphan_nodes, described):
    """An orphaned pod with awkward mounts loses no data, and other orphans are still removed."""
    orphan_nodes.judge(described)


NESTED = {"covered", "inside-mount", "holds-mount", "moved"}
# A subPath with no volume in the pod is one of a hostPath, which has a scenario of its own.
OTHERS = VOLUME_HAZARDS - {*NESTED, *APART, "subpath", "subpath-file"}
STRICT_OTHERS = {name for name in OTHERS if Hazards.hazards[name].strict}


def one_orphan_for_each(names):
    """A volume with no other place is an in-tree one: one of CSI is its plugin's to unmount."""
    cases = (Hazards([name]) for name in Hazards(names))
    placed = (each if each.of("place") else each.plus(["in-tree"]) for each in cases)
    return OrphanNode(Hazards(), tuple(placed))


@scenario(
    profile="mounts",
    level="core",
    patience=4,
    report="kubernetes/kubernetes#139535",
    catches=GIVES_UP,
)
@variants(
    described={
        "stat-fails": one_orphan("in-tree", "stat-fails"),
        "stale-handle": one_orphan("in-tree", "stat-fails", "remote-source"),
        "dead-fuse": one_orphan("in-tree", "dead-fuse"),
        "core-hazards": case(
            one_orphan_for_each(OTHERS - STRICT_OTHERS),
            report="",
            catches=["unmounts-orphans-once"],
        ),
        "strict-hazards": case(one_orphan_for_each(STRICT_OTHERS), report="", **UNPROMISED),
        "nested-mounts": case(
            one_orphan_for_each(NESTED),
            level="strict",
            report="",
            evidence="The kubelet unmounts only the volume's own path, so the pod stays for good.",
            catches=["leaves-nested-mounts"],
        ),
    }
)
def test_clean_up_finishes(orphan_nodes, described):
    """Once nothing uses an orphaned pod's volume, it is unmounted and the pod is removed."""
    orphan_nodes.judge(described, "removal")


@scenario(
    profile="mounts",
    level="strict",
    patience=4,
    report="kubernetes/kubernetes#105536",
    evidence="Unless the volume's plugin comes back, vol_data.json keeps the directory for good.",
    catches=["sticks-on-volume-data"],
)
def test_unmounted_csi_volume_goes(orphan_nodes):
    """After a reboot, an orphaned pod whose CSI volume has left only vol_data.json is removed."""
    orphan_nodes.judge(one_orphan(), "removal after a reboot")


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
