"""Raw block volumes. The rows of disks.tsv have more of them."""

from mountgate.csi import sources_of_rules as why
from mountgate.harness import case, scenario, variants

CORE = {"profile": "csi", "level": "core"}
RAW = variants(lifecycle=["raw"])


@scenario(
    **CORE,
    evidence=why.DISK,
    needs=["any-kubelet"],
    catches=["clears-raw-targets", "leaves-device-files"],
)
@RAW
def test_device_comes_and_goes_with_its_pod(csi, lifecycle):
    """A pod gets its volume's disk as a block device, and the next pod finds the same bytes."""
    volume = csi.volume()

    for _ in range(2):
        pod = csi.run(csi.use(volume))
        pod.publication.write_data()
        csi.delete(pod)


@scenario(**CORE, evidence=why.IDEMPOTENT, catches=["stacks-raw-binds"])
@RAW
def test_calls_are_repeatable(csi, lifecycle):
    """Staging and publishing again add no mount, and undoing them again answers OK."""
    use = csi.use(csi.volume()).set_up().write_data()

    use.volume.staged = "uncertain"
    use.set_up().republish()
    use.tear_down()

    use.doubt().tear_down()


@scenario(**CORE, evidence=why.OWN_TARGET, catches=["clears-raw-targets"])
@RAW
def test_two_pods_leave_one_by_one(csi, lifecycle):
    """Deleting one of two pods leaves the other's device, even if the plugin restarts between."""
    volume = csi.volume()
    first, second = (csi.use(volume).set_up().write_data() for _ in range(2))

    csi.restart_plugin()
    first.tear_down()

    second.assert_published()
    second.tear_down()


@scenario(**CORE, evidence=why.OWN_TARGET, catches=["protects-the-whole-disk"])
@RAW
def test_reader_does_not_stop_a_writer(csi, lifecycle):
    """A read-only publish leaves the device writable for the pod that had it before."""
    writer = csi.use(csi.volume()).set_up().write_data()

    with csi.unless_refused("a read-only raw volume"):
        reader = csi.use(writer.volume, read_only=True).set_up()

    writer.write_data()
    reader.tear_down()
    writer.tear_down()


@scenario(
    profile="csi",
    level="strict",
    needs=["stepping"],
    evidence="mountgate causes this fault on purpose.",
)
@variants(
    lifecycle=["raw"],
    call=[
        case("publish", catches=["trusts-raw-targets"]),
        case("unpublish", catches=["clears-raw-targets"]),
    ],
    fault=["kill", "EIO"],
)
def test_call_recovers(csi, lifecycle, call, fault):
    """Whichever system call is interrupted, a retry that says OK has done the work."""
    for use in csi.interrupted(csi.volume_on_disk("data"), call, fault):
        if call == "publish":
            use.set_up()
        use.tear_down()
