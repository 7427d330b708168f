"""Every pair of hazards that a disk can have, in the rows of disks.tsv, and some further disks."""

from pathlib import Path

from mountgate.csi import sources_of_rules as why
from mountgate.csi.disks.hazards import DiskHazards
from mountgate.harness import case, scenario, variants

RULE = "No data is lost, and an OK means that the pod has this volume's disk as it was asked for."
STRICT = {"profile": "csi", "level": "strict"}

OF_A_PLAIN_DISK = (
    "leaves-disk-to-root",
    "empties-lost-and-found",
    "opens-every-file",
    "keeps-device-open",
)
FLAWS = {
    "formats-with-default-type": ({"xfs"}, {"renamed"}),
    "guesses-the-newest-disk": ({"neighbours"}, set()),
    "skips-journal-if-read-only": ({"dirty-journal"}, set()),
    "keeps-layout-on-node": ({"blank"}, set()),
    "formats-in-place": ({"blank"}, {"renamed"}),
    "skips-the-journal": (set(), {"xfs"}),
    "formats-when-size-differs": (set(), {"xfs"}),
    "mounts-whatever-is-there": ({"other-filesystem"}, set()),
    "formats-part-of-the-disk": ({"blank"}, {"xfs"}),
    "mounts-without-barriers": ({"reboot"}, {"xfs"}),
    **{flaw: (set(), set()) for flaw in OF_A_PLAIN_DISK},
}
"""What a row must have and must lack to catch each flaw, besides the hazard that names it."""


def rows():
    table = DiskHazards.table(Path(__file__).with_name("disks.tsv").read_text())
    catches = DiskHazards.catches(table, FLAWS)
    for id, hazards in table.items():
        unusual = ", ".join(hazards.phrases) or "nothing unusual"
        refusal = " The plugin may refuse it." if hazards.is_odd else ""
        differences = {
            "level": "strict" if hazards.why_strict else "core",
            "evidence": hazards.why_strict or why.DISK,
            "catches": catches[id] or ["never-mounts-the-disk"],
            "needs": hazards.needs,
            "claim": f"{RULE} This volume has {unusual}.{refusal}",
        }
        yield id, case(hazards, **differences)


@scenario(profile="csi", level="core")
@variants(hazards=dict(rows()))
def test_disk(disks, hazards):
    """A disk with data is never formatted, each OK is true, and a retry after a fault ends well."""
    disks.judge(*hazards)


@scenario(
    profile="csi",
    level="core",
    evidence=why.UNDONE,
    report="openebs/mayastor#1239",
    catches=["detaches-disk-lazily"],
)
@variants(lifecycle=["disk"])
def test_open_file_keeps_the_disk(csi, lifecycle):
    """While a process has a file open in the volume, unpublish and unstage do not both say OK."""
    use = csi.use(csi.volume()).set_up().write_data()

    with csi.busy(use.real_target):
        if use.unpublish().ok and (not use.staging or use.unstage().ok):
            use.volume.disk.assert_free("The plugin said OK to the last call for the volume")

    use.tear_down()


@scenario(
    **STRICT,
    evidence="That mount is in no table of the plugin's. Only an exclusive open shows it.",
    report="openebs/mayastor#1239",
    catches=["trusts-its-unmount"],
)
@variants(lifecycle=["disk"])
def test_hidden_mount_keeps_the_disk(csi, lifecycle):
    """Unstage does not say OK while another container still has a copy of the staging mount."""
    csi.require(csi.example.is_staged, "staging")
    use = csi.use(csi.volume()).set_up().write_data()
    use.withdraw()

    with csi.mounts_copied():
        if use.unstage().ok:
            use.assert_unstaged()

    use.tear_down()


@scenario(
    **STRICT,
    evidence="A refusal loses nothing, but a pod that restores a snapshot never starts.",
    report="kubernetes-sigs/azuredisk-csi-driver#954",
    catches=["mounts-clones-as-they-are"],
)
@variants(lifecycle=["disk"])
def test_xfs_clone_is_mounted_beside_its_source(csi, lifecycle):
    """A clone of an XFS volume can be used while its source is mounted on the same node."""
    with csi.unless_refused("XFS"):
        source = csi.use(csi.volume_on_disk("data", fs_type="xfs")).set_up()

    clone = csi.use(csi.copy_of(source.volume)).set_up().write_data()

    source.assert_published()
    clone.tear_down()
    source.tear_down()


@scenario(
    **STRICT,
    evidence="mount(8) falls back on a read-only mount by itself, and the pod then gets EROFS.",
    catches=["publishes-unchecked"],
)
@variants(lifecycle=["disk"])
def test_write_protected_disk_is_not_called_writable(csi, lifecycle):
    """A writable publish of a write-protected disk is refused, and works once the disk is not."""
    volume = csi.volume_on_disk("data")
    volume.disk.is_write_protected = True
    use = csi.use(volume)

    if (not use.staging or use.stage().ok) and use.publish().ok:
        use.assert_published()
    use.tear_down()

    volume.disk.is_write_protected = False
    csi.use(volume).set_up().write_data().tear_down()
