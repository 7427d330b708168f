"""Pods come and go, and containers and the node itself restart."""

from mountgate.harness import KINDS, Layout, Volume, case, scenario, variants
from mountgate.node.kernel import mounts, syscalls

STOPS = {"stopped": False, "killed": True}


def content(kind):
    """Long enough to be recognised, should a copy of a secret turn up."""
    return {"key": f"value 1 of the {kind}".encode()}


def one_of_each():
    volumes = [Volume(kind, content(kind), name=kind.lower()) for kind in KINDS]
    return [volume.at(f"/{volume.name}") for volume in (*volumes, Volume("emptyDir"))]


@scenario(profile="mounts", level="core", catches=["leaves-pod-directory"], patience=4)
@variants(
    root=[
        Layout.PLAIN,
        case(
            Layout.NEAR_LINK,
            report="kubernetes/kubernetes#68740",
            catches=["misses-mounts-behind-link"],
        ),
    ]
)
def test_deleted_pod_leaves_nothing(node, cycles, root):
    """Deleting a pod with a volume of each kind leaves no process, mount or directory."""
    pod = node.run(*one_of_each())
    directory = pod.directory()
    for _ in cycles:
        node.sync()
        assert pod.files("/secret") == content("secret")

    pod.delete()
    node.sync()
    pod.assert_gone(directory)


@scenario(profile="mounts", level="core", catches=["leaves-subpath-mounts"], patience=4)
def test_deleted_pod_leaves_no_subpath(node, cycles):
    """Deleting a pod leaves nothing, although its subPath file has been replaced under it."""
    data = Volume("secret", {"key": b"0"})
    pod = node.run(data.at("/data"), data.at("/app/key", sub_path="key"))
    directory = pod.directory()
    for cycle in cycles:
        pod.update(data, {"key": b"%d" % cycle})
        assert pod.files("/data") == data.content

    pod.delete()
    node.sync()
    pod.assert_gone(directory)


@scenario(
    profile="mounts",
    level="core",
    report="ceph/ceph-csi#1860",
    catches=["insists-on-unmounting"],
    patience=4,
)
def test_already_unmounted_volume_is_no_obstacle(node, cycles):
    """A pod is removed although somebody has unmounted its volume."""
    pod = node.run(Volume("secret", {"key": b"value"}).at("/data"))
    directory, volume = pod.directory(), pod.volume_path()
    assert volume in node.mounts()
    node.sandbox.call(syscalls.umount, volume)
    pod.delete()

    for _ in cycles:
        node.sync()
        pod.assert_gone(directory)


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#60987",
    catches=["forgets-orphans"],
    patience=4,
    needs=["own-node"],
)
def test_pod_deleted_while_node_was_down(node, cycles):
    """A pod that was deleted while the node agent was down is removed when it is back."""
    pod = node.run(*one_of_each())
    directory = pod.directory()

    with node.stopped():
        pod.delete()

    for _ in cycles:
        pod.assert_gone(directory)
        node.sync()


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#72257",
    catches=["deletes-through-binds"],
    patience=4,
    needs=["own-node"],
)
def test_orphan_cleanup_spares_bound_data(node, cycles):
    """Removing an orphaned pod deletes nothing in a bind mount from the kubelet root's disk."""
    pod = node.run(Volume("secret", {"key": b"value"}).at("/data"))
    directory, source = pod.directory(), f"{node.root.real}-volumes/database"
    node.plant(f"{source}/rows.db", b"the only copy")

    with node.stopped():
        node.sandbox.call(mounts.bind, source, f"{directory}/volumes/kubernetes.io~csi/pv/mount")
        pod.delete()

    for _ in cycles:
        node.sync()
        node.assert_intact({f"{source}/rows.db": b"the only copy"})
    assert not pod.is_alive(), "The orphaned pod's container is still running."


@scenario(profile="mounts", level="core", catches=["shares-volumes-between-pods"], patience=4)
def test_deleting_one_pod_spares_another(node, cycles):
    """Two pods share a secret. Deleting one leaves the other its data and its updates."""
    data = Volume("secret", {"key": b"0"})
    first, second = (node.run(data.at("/data"), name=name) for name in ("first", "second"))
    first.delete()

    for cycle in cycles:
        second.update(data, {"key": b"%d" % cycle})
        assert second.files("/data") == data.content


@scenario(
    profile="mounts",
    level="core",
    report="cert-manager/csi-lib#74",
    catches=["remounts-after-restart", "recreates-volumes-at-start"],
    needs=["own-node"],
)
@variants(kill=STOPS)
def test_updates_outlast_node_restart(node, cycles, kill):
    """After the node agent restarts, containers get the update that it missed, and later ones."""
    volumes = [Volume(kind, {"key": b"0"}, name=kind.lower()) for kind in ("secret", "configMap")]
    pod = node.run(*(volume.at(f"/data/{volume.name}") for volume in volumes))
    before = node.mounts()

    with node.stopped(kill=kill):
        for volume in volumes:
            pod.stage(volume, {"key": b"missed"})
    assert pod.files("/data") == {"secret/key": b"missed", "configmap/key": b"missed"}

    for cycle in cycles:
        for volume in volumes:
            pod.stage(volume, {"key": b"%d" % cycle})
        node.sync()
        assert pod.files("/data") == dict.fromkeys(["secret/key", "configmap/key"], b"%d" % cycle)
        assert node.mounts() == before


@scenario(profile="mounts", level="core", catches=["refreshes-one-page"], patience=4)
def test_fifty_volumes(node, cycles):
    """All of a pod's 50 volumes are mounted, and get updates."""
    volumes = [Volume("secret", name=f"v{number}", object_name="shared") for number in range(50)]
    volumes[0].content = {"key": b"0"}
    pod = node.run(*(volume.at(f"/data/{volume.name}") for volume in volumes))

    for cycle in cycles:
        pod.update(volumes[0], {"key": b"%d" % cycle})
        assert pod.files("/data") == {f"{volume.name}/key": b"%d" % cycle for volume in volumes}


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#106962",
    catches=["stacks-subpath-binds"],
)
def test_container_restarts_add_no_mounts(node, cycles):
    """Restarting a container that has a subPath leaves as many mounts as there were."""
    pod = node.run(Volume("secret", {"key": b"value"}).at("/app/key", sub_path="key"))
    before = len(node.mounts())

    for _ in cycles:
        pod.restart()
        assert pod.files("/app") == {"key": b"value"}
        assert len(node.mounts()) == before, "A container restart has added a mount on the node."


@scenario(profile="mounts", level="core", catches=["clears-empty-dir-on-restart"])
def test_empty_dir_outlasts_container(node, cycles):
    """What a container wrote to an emptyDir is there for the container that replaces it."""
    pod = node.run(Volume("emptyDir").at("/data"))
    assert pod.try_creating("/data/mine") == "accepted", "The emptyDir is not writable."
    pod.restart()

    for _ in cycles:
        assert pod.files("/data") == {"mine": b"written by the container"}
        node.sync()
