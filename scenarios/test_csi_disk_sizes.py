"""NodeExpandVolume and NodeGetVolumeStats, for a plugin that declares them."""

import os

from mountgate.csi import messages
from mountgate.csi import sources_of_rules as why
from mountgate.harness import case, scenario, variants

CORE = {"profile": "csi", "level": "core"}
STRICT = {"profile": "csi", "level": "strict"}


def _growable(csi, fs_type):
    """Return a publication with data, beside a disk that must not be touched."""
    csi.require(csi.offers(messages.EXPANDS), "EXPAND_VOLUME")
    csi.require_growth_of(fs_type)
    csi.volume_on_disk("smaller-filesystem", fs_type=fs_type).disk.attach()
    with csi.unless_refused(fs_type):
        return csi.use(csi.volume_on_disk("data", fs_type=fs_type)).set_up().write_data()


@scenario(
    **CORE,
    evidence=why.EXPANDED,
    report="kubernetes-sigs/vsphere-csi-driver#2752",
    catches=["says-ok-without-growing"],
)
@variants(lifecycle=["disk"], fs_type=["ext4", "xfs"])
def test_filesystem_grows(csi, lifecycle, fs_type):
    """Once the disk has grown, NodeExpandVolume grows the pod's filesystem, and can be repeated."""
    use = _growable(csi, fs_type)
    use.volume.disk.grow(size := 2 * use.volume.disk.size)

    for _ in range(2):
        use.until_ok(lambda: use.expand(size))
        use.assert_has_size(size)

    use.write_data().assert_published()
    use.tear_down()


@scenario(**CORE, evidence=why.EXPANDED, needs=["any-kubelet"], catches=["grows-raw-volumes"])
@variants(lifecycle=["raw"])
def test_raw_volume_grows(csi, lifecycle):
    """NodeExpandVolume answers OK for a raw block volume, and writes nothing to it."""
    csi.require(csi.offers(messages.EXPANDS), "EXPAND_VOLUME")
    pod = csi.run(csi.use(volume := csi.volume_on_disk("smaller-filesystem")))
    pod.publication.write_data()

    csi.grow(pod, 2 * volume.disk.size)

    csi.delete(pod)


@scenario(
    **STRICT,
    evidence="The kubelet calls only after the controller has said that the disk has grown.",
    report="kubernetes/cloud-provider-openstack#1436",
    catches=["grows-before-the-disk"],
)
@variants(lifecycle=["disk"], fs_type=["ext4", "xfs"])
def test_growth_waits_for_the_disk(csi, lifecycle, fs_type):
    """NodeExpandVolume does not say OK while the node still sees the disk's old size."""
    use = _growable(csi, fs_type)
    size = 2 * use.volume.disk.size

    if use.expand(size).ok:
        use.assert_has_size(size)
    use.volume.disk.grow(size)

    use.until_ok(lambda: use.expand(size))
    use.assert_has_size(size)
    use.tear_down()


def _bytes_of(use):
    answer = use.until_ok(use.statistics)
    found = [usage for usage in answer.reply.usage if usage.unit == messages.BYTES]
    use.csi.require(found or not use.csi.offers(messages.TELLS_CONDITION), "statistics in bytes")
    assert found, "NodeGetVolumeStats said OK, but gave no usage in bytes."
    return found[0]


def _fair_figures(use, lifecycle):
    """Return the least and the most of each figure. Blocks that only root may use can count as
    used, as available or not at all."""
    size = use.volume.disk.size
    if lifecycle == "raw":
        return {("bytes", "total"): (size, size)}
    real = use.csi.sandbox.call(os.statvfs, use.real_target)
    total, free, available = (
        n * real.f_frsize for n in (real.f_blocks, real.f_bfree, real.f_bavail)
    )
    return {
        ("bytes", "total"): (total - free + available, size),
        ("bytes", "used"): (total - free, total - available),
        ("bytes", "available"): (available, free),
        ("inodes", "total"): (real.f_files,) * 2,
        ("inodes", "used"): (real.f_files - real.f_ffree,) * 2,
        ("inodes", "available"): (real.f_ffree,) * 2,
    }


@scenario(**CORE, evidence=why.STATISTICS, catches=["measures-the-parent"])
@variants(
    lifecycle=[
        case("disk", catches=["measures-the-parent", "swaps-used-and-available"]),
        case("raw", report="longhorn/longhorn#12006"),
    ]
)
def test_statistics_are_the_volumes(csi, lifecycle):
    """NodeGetVolumeStats gives the figures of the volume's filesystem, or its raw disk's size."""
    csi.require(csi.offers(messages.GIVES_STATISTICS), "GET_VOLUME_STATS")
    use = csi.use(csi.volume()).set_up().write_data()
    _bytes_of(use)
    fair = _fair_figures(use, lifecycle)

    for usage in use.until_ok(use.statistics).reply.usage:
        unit = {messages.BYTES: "bytes", messages.INODES: "inodes"}.get(usage.unit)
        # The specification lets a plugin give only the total.
        for name in ("total", "used", "available") if usage.used or usage.available else ("total",):
            said = getattr(usage, name)
            least, most = fair.get((unit, name), (said, said))
            assert 0.99 * least <= said <= 1.01 * most, (
                f"NodeGetVolumeStats says that the volume's {name} {unit} are {said}, "
                f"but they are {least}."
            )
    use.tear_down()


@scenario(
    **STRICT,
    evidence="The kubelet only exports the figures as metrics.",
    catches=["measures-any-path"],
)
@variants(lifecycle=["disk"])
def test_statistics_need_a_mount(csi, lifecycle):
    """For a target that has lost its mount, NodeGetVolumeStats does not measure the node's disk."""
    csi.require(csi.offers(messages.GIVES_STATISTICS), "GET_VOLUME_STATS")
    use = csi.use(csi.volume()).set_up().write_data()
    before = _bytes_of(use).total

    csi.unmount(use.real_target)

    if (answer := use.statistics()).ok and not answer.reply.volume_condition.abnormal:
        totals = [usage.total for usage in answer.reply.usage if usage.unit == messages.BYTES]
        assert totals in ([], [before]), (
            "NodeGetVolumeStats said OK, with the size of the directory under the lost mount."
        )
    use.tear_down()
