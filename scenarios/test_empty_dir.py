"""Who can use an emptyDir, and what it is made of."""

from mountgate.harness import Volume, case, scenario, variants

CORE = {"profile": "mounts", "level": "core"}
MEMORY = {"medium": "Memory"}
MEDIA = {"disk": {}, "memory": case(MEMORY, feature="memory-empty-dir")}


@scenario(
    **CORE,
    needs=["second-id"],
    report="kata-containers/agent#636",
    catches=["keeps-empty-dir-for-root"],
)
@variants(medium=MEDIA)
def test_any_user_can_write(node, medium):
    """A container that is not root can write to an emptyDir, with no fsGroup."""
    pod = node.run(Volume("emptyDir", fields=medium).at("/data"), user=1000)

    pod.assert_writable("/data")


@scenario(
    **CORE,
    needs=["second-id"],
    report="kata-containers/kata-containers#1580",
    catches=["skips-fs-group-for-empty-dir"],
)
@variants(medium=MEDIA)
def test_new_files_get_the_fs_group(node, medium):
    """What a container creates in an emptyDir, or in a subPath of it, belongs to the fsGroup."""
    scratch = Volume("emptyDir", fields=medium)
    pod = node.run(scratch.at("/data"), scratch.at("/logs", "var/log"), user=1000, fs_group=2000)

    for path in ("/data/mine", "/logs/mine"):
        assert (outcome := pod.try_creating(path)) == "accepted", f"{path} gets {outcome}."
        assert (group := pod.status(path).group) == 2000, f"{path} is in group {group}."


@scenario(
    **CORE,
    needs=["second-id"],
    report="kubernetes/kubernetes#41638",
    catches=["creates-subpath-for-root"],
)
@variants(fs_group={"plain": None, "fs-group": 2000})
def test_created_subpath_is_as_open(node, fs_group):
    """A subPath that the node has to create is as writable as its emptyDir."""
    pod = node.run(Volume("emptyDir").at("/logs", "logs"), user=1000, fs_group=fs_group)

    pod.assert_writable("/logs")


@scenario(**CORE, feature="memory-empty-dir", catches=["ignores-medium"])
def test_memory_is_a_tmpfs(node, cycles):
    """An emptyDir with `medium: Memory` is a separate tmpfs, which survives syncs and a restart."""
    pod = node.run(Volume("emptyDir", fields=MEMORY).at("/data"))
    mount = pod.mounts().holding("/data")
    is_own = mount.fstype == "tmpfs" and mount.device != node.root_mount().device
    assert is_own, f"/data is on {mount.fstype}, not on a tmpfs of its own."
    pod.try_creating("/data/mine")
    pod.restart()

    for _ in cycles:
        assert pod.files("/data") == {"mine": b"written by the container"}
        node.sync()


@scenario(**CORE, feature="memory-empty-dir", catches=["ignores-size-limit"])
def test_memory_has_its_size_limit(node):
    """A tmpfs emptyDir is as large as its sizeLimit, so that a write beyond that fails."""
    pod = node.run(Volume("emptyDir", fields=MEMORY | {"sizeLimit": "2Mi"}).at("/data"))

    assert "size=2048k" in pod.mounts().holding("/data").super_options, (
        "The emptyDir's tmpfs is not limited to its sizeLimit of 2 MiB."
    )
