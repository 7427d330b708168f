"""A container cannot write to a volume that the node keeps in step with the API."""

from mountgate.harness import KINDS, Volume, case, manifest, scenario, variants

REPORT = "kubernetes/kubernetes#58719"
READ_ONLY = {"unset": None, "false": False, "true": case(True, catches=["forgets-to-remount"])}


@scenario(profile="mounts", level="core", report=REPORT, catches=["mounts-read-write"])
def test_touch_in_secret_is_refused(node, cycles):
    """Creating a file in a secret volume fails at once, rather than being undone by a sync."""
    pod = node.start(manifest("one-secret"))
    touch = pod.host.run("touch /secrets/mine")

    for _ in cycles:
        node.sync()
        deleted = "" if pod.read("/secrets/mine") else ", and a sync then deleted the file"
        assert touch.failed, f"A write to /secrets was accepted{deleted}."
        assert pod.files("/secrets") == {"secret": b"hunter2"}
    assert "Read-only file system" in touch.stderr, f"Expected EROFS, but got: {touch.stderr}"


@scenario(profile="mounts", level="core", report=REPORT, catches=["mounts-read-write"])
@variants(kind=KINDS, read_only=READ_ONLY)
def test_every_write_gets_erofs(node, cycles, kind, read_only):
    """Whatever `readOnly` says, the mount shows `ro` and every kind of write gets EROFS."""
    pod = node.run(Volume(kind, {"key": b"value"}).at("/data", read_only=read_only))

    for _ in cycles:
        pod.assert_read_only("/data/key", directory="/data")
        node.sync()
        assert pod.files("/data") == {"key": b"value"}


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#62099",
    catches=["leaves-subpath-writable"],
)
@variants(kind=KINDS)
def test_subpath_is_read_only_too(node, cycles, kind):
    """Every kind of write gets EROFS in a file or directory that is mounted through subPath."""
    data = Volume(kind, {"a": b"a", "b": b"b"}, items={"a": "a", "b": "d/b"})
    pod = node.run(data.at("/file", sub_path="a"), data.at("/dir", sub_path="d", read_only=False))

    for _ in cycles:
        pod.assert_read_only("/file")
        pod.assert_read_only("/dir/b", directory="/dir")
        node.sync()
        assert pod.read("/file", "/dir/b") == {"/file": b"a", "/dir/b": b"b"}


@scenario(profile="mounts", level="core", catches=["forgets-to-remount"])
def test_read_only_is_per_mount(node, cycles):
    """One emptyDir can be mounted both writable and read-only in one container."""
    scratch = Volume("emptyDir")
    pod = node.run(scratch.at("/rw"), scratch.at("/ro", read_only=True))
    pod.assert_writable("/rw")

    for cycle in cycles:
        node.sync()
        assert pod.try_creating(f"/rw/{cycle}") == "accepted", "The writable mount refuses writes."
        pod.assert_read_only(f"/ro/{cycle}", directory="/ro")


@scenario(
    profile="mounts", level="core", report="youki-dev/youki#3320", catches=["protects-recursively"]
)
@variants(kind=["secret", "configMap"])
def test_nested_empty_dir_stays_writable(node, cycles, kind):
    """An emptyDir inside a read-only volume is writable."""
    outer, cache = Volume(kind, {"key": b"value"}), Volume("emptyDir", name="cache")
    pod = node.run(outer.at("/data"), cache.at("/data/cache"))
    pod.assert_writable("/data/cache")

    for cycle in cycles:
        node.sync()
        outcome = pod.try_creating(f"/data/cache/{cycle}")
        assert outcome == "accepted", f"A write to the emptyDir on /data/cache got {outcome}."
        pod.assert_read_only("/data/key", directory="/data")
