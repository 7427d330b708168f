"""What pods see of a CSI plugin's volumes. With --kubernetes, the real kubelet makes the calls."""

from mountgate.csi import sources_of_rules as why
from mountgate.csi.messages import APPLIES_MOUNT_GROUP
from mountgate.harness import LIFECYCLES, case, scenario, variants

POD = {"profile": "csi", "level": "core", "needs": ["any-kubelet"]}


@scenario(**POD, evidence=why.PUBLISHED, catches=["says-ok-without-mounting", "leaves-lock-file"])
@variants(lifecycle=LIFECYCLES)
def test_volume_comes_and_goes_with_its_pod(csi, lifecycle):
    """A pod finds its volume mounted and filled, and once it is deleted nothing is left."""
    pod = csi.run(csi.use(csi.volume()))
    pod.publication.write_data()
    pod.assert_sees_volume()

    csi.delete(pod)


@scenario(**POD, evidence=why.DATA, catches=["deletes-data-on-unstage", "is-always-read-only"])
@variants(lifecycle=["persistent"])
def test_data_outlives_its_pod(csi, lifecycle):
    """A pod can write to a volume that was created for it, and the next pod finds the data."""
    source = csi.example.source
    if not (source.handle or source.read_only or source.access_mode == "ReadOnlyMany"):
        assert csi.example.is_writable, (
            "A pod cannot create a file in a new volume that was published writable."
        )
    csi.require_writable()
    volume = csi.volume()

    for _ in range(2):
        pod = csi.run(csi.use(volume))
        pod.publication.write_data()
        csi.delete(pod)


@scenario(**POD, evidence=why.IDEMPOTENT)
@variants(
    lifecycle={
        "inline": case("inline", catches=["stacks-mounts", "remounts-on-republish"]),
        "persistent": case("persistent", catches=["stacks-mounts"]),
    }
)
def test_republish_keeps_the_containers_view(csi, cycles, lifecycle):
    """Publishing again adds no mount, and a running container keeps its files and its subPath."""
    sub_paths = {"/one-file": min(csi.example.files)} if csi.example.files else {}
    pod = csi.republishing().run(csi.use(csi.volume()), sub_paths=sub_paths)
    pod.publication.write_data()

    for _ in cycles:
        csi.sync()
        assert pod.read(*sub_paths).keys() == sub_paths.keys(), "The subPath's file is gone."

    csi.delete(pod)


@scenario(**POD, evidence=why.IDEMPOTENT, catches=["prunes-on-republish"])
@variants(lifecycle=LIFECYCLES)
def test_republish_keeps_nested_mounts(csi, cycles, lifecycle):
    """A volume mounted inside a CSI volume, and a subPath directory, survive republishing."""
    csi.require_writable()
    use = csi.use(csi.volume())
    pod = csi.republishing().run(use, nested="/data/cache", sub_paths={"/logs": "logs"})
    assert pod.try_creating("/data/cache/file") == pod.try_creating("/logs/file") == "accepted"
    written = pod.read("/data/cache/file", "/logs/file")

    for _ in cycles:
        csi.sync()
        assert pod.read(*written) == written

    csi.delete(pod)


@scenario(**POD, evidence=why.PUBLISHED, catches=["skips-read-only-volumes"])
@variants(lifecycle=LIFECYCLES)
def test_read_only_volume_is_whole(csi, lifecycle):
    """A pod that mounts a volume read-only sees the same files as other pods, and cannot write."""
    volume = csi.volume()
    writer = csi.run(csi.use(volume))
    writer.publication.write_data()
    csi.delete(writer)

    reader = csi.run(csi.use(volume, read_only=True))

    assert reader.try_creating("/data/mine") == "EROFS"
    csi.delete(reader)


@scenario(**POD, evidence=why.OWN_TARGET, catches=["protects-staging"])
@variants(lifecycle=["persistent"])
def test_reader_does_not_stop_a_writer(csi, lifecycle):
    """A read-only publish leaves the volume writable for the pods before it and after it."""
    csi.require_writable()
    volume = csi.volume()
    earlier = csi.run(csi.use(volume))
    reader = csi.run(csi.use(volume, read_only=True))
    later = csi.run(csi.use(volume))

    for writer in (earlier, later):
        assert (outcome := writer.try_creating("/data/mine")) == "accepted", (
            f"A pod that may write got {outcome} on creating a file."
        )
        writer.publication.write_data()
    reader.assert_sees_volume()


@scenario(**POD, evidence=why.OWN_TARGET, catches=["unpublishes-every-target"])
@variants(lifecycle=LIFECYCLES)
def test_two_pods_leave_one_by_one(csi, lifecycle):
    """Deleting one of two pods with the same volume leaves the other's mount and files."""
    volume = csi.volume()
    first, second = csi.run(csi.use(volume)), csi.run(csi.use(volume))
    for pod in (first, second):
        pod.publication.write_data()

    csi.delete(first)
    third = csi.run(csi.use(volume))
    csi.delete(third)
    csi.delete(second)


@scenario(
    profile="csi",
    level="strict",
    needs=["any-kubelet"],
    evidence="The CSI specification does not say that a mount must outlive its plugin.",
    catches=["remembers-mounts-in-memory"],
)
@variants(
    lifecycle=LIFECYCLES,
    kill={"killed": True, "upgraded": case(False, catches=["unmounts-on-shutdown"])},
)
def test_pods_outlive_the_plugin(csi, lifecycle, kill):
    """A new plugin process republishes and unpublishes what the one before it has published."""
    kept, deleted = (csi.republishing().run(csi.use(volume)) for volume in csi.some_volumes(2))
    kept.publication.write_data()

    csi.restart_plugin(kill=kill)

    csi.delete(deleted)
    kept.publication.write_data()
    csi.sync()
    csi.delete(kept)


@scenario(
    profile="csi",
    level="strict",
    needs=["second-id"],
    evidence="The CSI specification says only that the group should be able to read and write.",
    catches=["ignores-mount-group"],
)
@variants(lifecycle=LIFECYCLES)
def test_mount_group_grants_access(csi, lifecycle):
    """A pod's fsGroup can read and write, if the plugin declares VOLUME_MOUNT_GROUP or its
    fsGroupPolicy leaves that to the kubelet."""
    use = csi.use(csi.volume(), fs_group=2000)
    is_applied = csi.offers(APPLIES_MOUNT_GROUP) or use.requests.group_to_apply
    csi.require(is_applied, "VOLUME_MOUNT_GROUP")

    pod = csi.run(use, user=1000)

    if csi.example.is_writable:
        assert (outcome := pod.try_creating("/data/mine")) == "accepted", (
            f"A user in the fsGroup got {outcome} on creating a file."
        )


@scenario(
    profile="csi",
    level="strict",
    needs=["second-id"],
    evidence="The kubelet puts every file in the fsGroup, but the CSI specification does "
    "not ask that of a plugin.",
    catches=["grants-only-the-directory"],
)
@variants(lifecycle=["inline"])
def test_mount_group_owns_every_file(csi, lifecycle):
    """A plugin that declares VOLUME_MOUNT_GROUP puts a writable volume's files in the fsGroup."""
    csi.require(csi.offers(APPLIES_MOUNT_GROUP), "VOLUME_MOUNT_GROUP")
    csi.require(csi.example.is_writable and csi.example.files, "a writable volume with files")

    pod = csi.run(csi.use(csi.volume(), fs_group=2000), user=1000)

    for path in pod.files("/data").keys() & csi.example.files.keys():
        assert (group := pod.status(f"/data/{path}").group) == 2000, (
            f"A file is in group {group}, and not in the fsGroup."
        )
