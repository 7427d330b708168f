"""A container with one mount inside another can start."""

from mountgate.harness import KINDS, Volume, manifest, scenario, variants


def inner():
    return Volume("secret", {"key": b"inner"}, name="inner")


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#60341",
    catches=["cannot-nest-in-read-only"],
)
@variants(kind=KINDS)
def test_under_read_only_parent(node, cycles, kind):
    """A volume can be mounted inside a read-only one, where the runtime can make no directory."""
    outer = Volume(kind, {"key": b"outer"})
    pod = node.run(outer.at("/data", read_only=True), inner().at("/data/deep/more"))

    for _ in cycles:
        assert pod.files("/data") == {"key": b"outer", "deep/more/key": b"inner"}
        node.sync()


@scenario(profile="mounts", level="core", catches=["mounts-in-listed-order"])
def test_child_listed_first(node, cycles):
    """The order of volumeMounts does not matter: a parent never covers its child."""
    pod = node.start(manifest("secret-in-configmap"))

    for _ in cycles:
        assert pod.files("/etc/broker") == {
            "broker.conf": b"port: 4222",
            "tls/server.pem": b"certificate",
        }
        node.sync()


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#60341",
    catches=["cannot-nest-in-read-only"],
)
def test_in_init_container(node, cycles):
    """One volume can be mounted inside another when only an init container does so."""
    pod = node.start(manifest("nested-in-init-container"))

    for _ in cycles:
        assert pod.files("/work") == {"seen": b"outerinner"}
        node.sync()


@scenario(
    profile="mounts",
    level="strict",
    report="kubernetes/kubernetes#61545",
    catches=["mount-points-are-directories"],
    evidence="The mount point is made as a directory, and the container cannot start.",
)
def test_subpath_file_in_config_map(node, cycles):
    """A single file can be mounted inside a configMap volume, and outlasts its updates."""
    outer = Volume("configMap", {"app.conf": b"0"})
    pod = node.run(outer.at("/data"), inner().at("/data/password", sub_path="key"))

    for cycle in cycles:
        pod.update(outer, {"app.conf": b"%d" % cycle})
        assert pod.files("/data") == {"app.conf": b"%d" % cycle, "password": b"inner"}


@scenario(
    profile="mounts",
    level="strict",
    report="kubernetes/kubernetes#121294",
    catches=["protects-too-early"],
    evidence="Nobody makes the mount point, and the container cannot start.",
)
def test_under_read_only_empty_dir(node, cycles):
    """A volume can be mounted inside a read-only emptyDir."""
    pod = node.run(Volume("emptyDir").at("/data", read_only=True), inner().at("/data/more"))

    for _ in cycles:
        assert pod.files("/data") == {"more/key": b"inner"}
        assert pod.try_creating("/data/new") == "EROFS", "The read-only emptyDir is writable."
        node.sync()


@scenario(
    profile="mounts",
    level="strict",
    report="kubernetes/kubernetes#65835",
    catches=["ignores-image-links"],
    evidence="Mount paths are compared as text, so the outer volume covers the inner one.",
)
def test_through_image_link(node, cycles):
    """A volume can be mounted inside another by way of the image's link from /var/run to /run."""
    outer = Volume("secret", {"key": b"outer"})
    pod = node.run(inner().at("/run/app/more"), outer.at("/var/run/app"))

    for _ in cycles:
        assert pod.files("/run/app") == {"key": b"outer", "more/key": b"inner"}
        node.sync()


@scenario(
    profile="mounts",
    level="strict",
    catches=["keeps-mount-point-type"],
    evidence="The kubelet made a directory for the absent key, and cannot mount the key on it.",
)
@variants(outer=["emptyDir", "configMap"])
def test_mount_point_changes_type(node, outer):
    """A container restarts after an optional key that it mounts inside a volume has been added."""
    optional = Volume("secret", {}, name="inner", optional=True)
    pod = node.run(Volume(outer, {}).at("/data"), optional.at("/data/more", sub_path="d"))

    pod.update(optional, {"d": b"value"})
    pod.restart()

    assert pod.files("/data") == {"more": b"value"}
