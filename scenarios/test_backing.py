"""What a volume is made of on the node."""

from mountgate.harness import SecretLeak, Volume, scenario, variants

IN_MEMORY = ["secret", "projected", "downwardAPI"]


@scenario(
    profile="mounts", level="core", catches=["keeps-secrets-on-disk", "caches-payloads-on-disk"]
)
@variants(kind=["secret", "projected"])
def test_secret_is_only_in_memory(node, cycles, kind):
    """A secret is on a tmpfs apart from the kubelet root's filesystem, and nowhere else."""
    data = Volume(kind, {"key": b'never-on-disk-0, it\'s "quoted"'})
    pod = node.run(data.at("/data"))
    volume = pod.volume_path()

    for cycle in cycles:
        pod.update(data, {"key": b'never-on-disk-%d, it\'s "quoted"' % cycle})
        assert pod.files("/data") == data.content
        mount = pod.mounts().holding("/data")
        if mount.fstype != "tmpfs" or mount.device == node.root_mount().device:
            raise SecretLeak(f"The secret on /data is on {mount.fstype}, not a tmpfs of its own.")
        node.assert_secret_is_nowhere(b"never-on-disk", but_in=volume)


@scenario(profile="mounts", level="core", catches=["mounts-tmpfs-every-sync"])
@variants(kind=IN_MEMORY)
def test_syncs_stack_no_mounts(node, cycles, kind):
    """A sync does not mount a second tmpfs on top of a volume's tmpfs."""
    pod = node.run(Volume(kind, {"key": b"value"}).at("/data"))
    before = node.mounts()

    for _ in cycles:
        node.sync()
        assert node.mounts() == before
        assert pod.files("/data") == {"key": b"value"}


@scenario(profile="mounts", level="core", catches=["backs-host-path-itself"], patience=4)
def test_host_path_is_the_nodes_directory(node, cycles):
    """A hostPath shows the node's own files, and keeps what a deleted pod wrote there."""
    node.plant(f"{node.scratch}/theirs", b"from the node")
    pod = node.run(Volume("hostPath", host_path=node.scratch).at("/host"))

    for _ in cycles:
        node.sync()
        assert pod.files("/host") == {"theirs": b"from the node"}

    pod.assert_writable("/host")
    assert pod.try_creating("/host/mine") == "accepted", "The hostPath is not writable."
    pod.delete()
    node.sync()
    assert node.files(f"{node.scratch}/mine") == {
        f"{node.scratch}/mine": b"written by the container"
    }
