"""Mounting one file or directory of a volume."""

import os

from mountgate.harness import KINDS, Volume, config_map, manifest, objects, scenario, variants
from mountgate.node.sandbox import image

REPORT = "kubernetes/kubernetes#50345"


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#61076",
    catches=["ignores-subpath"],
)
@variants(kind=KINDS)
def test_file_and_directory(node, cycles, kind):
    """A subPath shows the file or directory that it names, and nothing else of the volume."""
    data = Volume(kind, {"a": b"a", "b": b"b"}, items={"a": "a", "b": "d/e/b"})
    pod = node.run(data.at("/app/file", sub_path="a"), data.at("/app/dir", sub_path="d"))

    for _ in cycles:
        node.sync()
        assert pod.files("/app") == {"file": b"a", "dir/e/b": b"b"}
        assert "/app/file" in pod.mounts()


@scenario(profile="mounts", level="core", catches=["mounts-parent-of-file"])
@variants(kind=["secret", "configMap"])
def test_covers_one_file_of_the_image(node, cycles, kind):
    """A subPath file covers the image's file of that name, and leaves its siblings."""
    pod = node.run(
        Volume(kind, {"main.conf": b"ours"}).at("/etc/app/main.conf", sub_path="main.conf")
    )

    for _ in cycles:
        node.sync()
        sibling = image.FILES["etc/app/other.conf"]
        assert pod.files("/etc/app") == {"main.conf": b"ours", "other.conf": sibling}


@scenario(profile="mounts", level="core", catches=["shares-subpath-slot"])
def test_several_at_once(node, cycles):
    """Several subPaths of one volume each show their own file."""
    data = Volume("configMap", {key: key.encode() for key in "abcde"})
    pod = node.run(*(data.at(f"/app/{key}", sub_path=key) for key in data.content))

    for _ in cycles:
        node.sync()
        assert pod.files("/app") == data.content


@scenario(profile="mounts", level="core", report=REPORT, catches=["blanks-replaced-subpath"])
def test_file_beside_directory_mount(node, cycles):
    """After an update a mounted volume has the new value. A subPath file has all of the old one, or
    all of the new one with `live-subpath`."""
    pod = node.start(manifest("subpath-and-directory"))

    for cycle in cycles:
        new = b"new %d" % cycle
        node.apply(config_map("settings", {"config.json": new}))
        node.sync()
        assert pod.files("/settings") == {"config.json": new}
        assert pod.files("/app") == {
            "config.json": new if "live-subpath" in node.features else b"old"
        }


@scenario(
    profile="mounts",
    level="core",
    feature="live-subpath",
    report=REPORT,
    catches=["never-refreshes-subpath"],
)
@variants(kind=KINDS)
def test_live_file_gets_updates(node, cycles, kind):
    """With `live-subpath`, a running container's subPath gets updates, and stays one read-only
    mount."""
    data = Volume(kind, {"key": b"0"})
    pod = node.run(data.at("/app/key", sub_path="key"))

    for cycle in cycles:
        pod.update(data, {"key": b"%d" % cycle})
        assert pod.files("/app") == data.content
    pod.assert_read_only("/app/key")


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#68211",
    catches=["reuses-subpath-bind"],
)
@variants(kind=KINDS)
def test_restart_gets_new_bytes(node, cycles, kind):
    """A container that restarts after updates starts, and has the newest bytes."""
    data = Volume(kind, {"key": b"0"})
    pod = node.run(data.at("/app/key", sub_path="key"))

    for cycle in cycles:
        pod.update(data, {"key": b"%d" % cycle})
    pod.restart()

    assert pod.files("/app") == data.content
    assert "/app/key" in pod.mounts()


@scenario(profile="mounts", level="core", catches=["refuses-absent-subpath"])
def test_absent_path_in_empty_dir_is_created(node, cycles):
    """A subPath that an emptyDir lacks is created in it, as a directory."""
    scratch = Volume("emptyDir")
    pod = node.run(scratch.at("/whole"), scratch.at("/logs", sub_path="var/log"))
    pod.assert_writable("/logs")
    assert pod.try_creating("/logs/mine") == "accepted", "The subPath is not writable."

    for _ in cycles:
        node.sync()
        assert pod.files("/whole") == {"var/log/mine": b"written by the container"}


@scenario(
    profile="mounts",
    level="core",
    report="kubernetes/kubernetes#60813",
    catches=["follows-subpath-links"],
)
@variants(target={"absolute": "{scratch}/private", "relative": "../private"})
def test_link_out_of_volume_is_refused(node, cycles, target):
    """A subPath that is a link out of its volume keeps the container from starting."""
    volume = Volume("hostPath", host_path=f"{node.scratch}/volume")
    node.plant(f"{node.scratch}/private/key", b"the node's own")
    node.plant(f"{volume.host_path}/inside/key", b"the volume's")
    node.sandbox.call(os.symlink, target.format(scratch=node.scratch), f"{volume.host_path}/link")
    honest = node.run(volume.at("/data", sub_path="inside"), name="honest")
    path = f"/{node.namespace}"  # No other container on the node has a mount there.
    escaping = node.offer(volume.at(path, sub_path="link"), name="escaping")

    for _ in cycles:
        started = escaping.is_running() or node.has_process_with_mount(path)
        assert not started, "A container started on a subPath outside its volume."
        assert honest.files("/data") == {"key": b"the volume's"}
        node.sync()


@scenario(profile="mounts", level="core", catches=["refuses-subpath-links"])
def test_link_inside_volume_is_followed(node, cycles):
    """A subPath that is a link to another place in its volume works."""
    node.plant(f"{node.scratch}/v2/key", b"value")
    node.sandbox.call(os.symlink, "v2", f"{node.scratch}/current")
    pod = node.run(Volume("hostPath", host_path=node.scratch).at("/data", sub_path="current"))

    for _ in cycles:
        node.sync()
        assert pod.files("/data") == {"key": b"value"}


@scenario(
    profile="mounts",
    level="strict",
    report="kubernetes/kubernetes#126112",
    catches=["binds-subpath-in-volume"],
    evidence="The mount is of a timestamp directory, which the first update deletes, so "
    "it goes empty.",
)
@variants(kind=["secret", "configMap"])
def test_directory_stays_whole(node, cycles, kind):
    """After an update, a subPath directory has all of the old files or all of the new."""
    data = Volume(kind, {"a": b"0", "b": b"0"}, items={"a": "d/a", "b": "d/b"})
    pod = node.run(data.at("/app", sub_path="d"))

    for cycle in cycles:
        pod.update(data, {"a": b"%d" % cycle, "b": b"%d" % cycle})
        if pod.files("/app") != data.content:
            assert pod.files("/app") == {"a": b"0", "b": b"0"}


@scenario(
    profile="mounts",
    level="strict",
    report="kubernetes/kubernetes#54514",
    catches=["absent-subpath-takes-the-name"],
    evidence="A directory is made in the key's place, and stays there for the life of the pod.",
)
@variants(kind=["secret", "configMap"])
def test_absent_key_is_not_hidden_later(node, cycles, kind):
    """A key that is added later appears in its volume, although a subPath already named it."""
    data = Volume(kind, {"other": b"x"})
    pod = node.offer(data.at("/data"), data.at("/app/late", sub_path="late"))

    for cycle in cycles:
        pod.update(data, {"other": b"x", "late": b"%d" % cycle})
        assert pod.files("/data") == data.content
    pod.restart()
    assert pod.files("/app") == {"late": data.content["late"]}


@scenario(
    profile="mounts",
    level="strict",
    catches=["trips-over-removed-key"],
    evidence="The kubelet mounts a directory on the file that it made for the key, which "
    "fails until its next sync.",
)
def test_restart_after_optional_key_is_removed(node):
    """A container restarts although the optional key that its subPath names has been removed."""
    data = Volume("configMap", {"key": b"value", "other": b"x"}, optional=True)
    pod = node.run(data.at("/app/key", sub_path="key"))

    pod.update(data, {"other": b"x"})
    pod.restart()

    assert pod.read("/app/key") != {"/app/key": b"value"}, "The removed key is still shown."


@scenario(
    profile="mounts",
    level="strict",
    catches=["starts-on-stale-volumes"],
    evidence="The kubelet refreshes no volume while the pod waits, and mounts the key's old value.",
)
def test_start_after_waiting_gets_new_bytes(node):
    """A container that has waited for one volume starts with the current bytes of another."""
    config, late = Volume("configMap", {"key": b"old"}), Volume("secret", None, name="late")
    pod = node.offer(config.at("/app/key", sub_path="key"), late.at("/late"))

    pod.update(config, {"key": b"new"})
    pod.update(late, {"key": b"value"})

    assert pod.files("/app") == {"key": b"new"}


@scenario(profile="mounts", level="core", feature="subpath-expr", catches=["ignores-subpath-expr"])
def test_expression_is_expanded(node):
    """Each pod gets the directory that its subPathExpr names, from its own variables."""
    node.plant(f"{node.scratch}/theirs", b"not for any pod")
    logs = Volume("hostPath", host_path=node.scratch).at("/logs", subPathExpr="$(APP)/$(POD)")
    variables = [
        {"name": "APP", "value": "web"},
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    ]

    for name in ("first", "second"):
        (document,) = objects(logs, name=name)
        document["spec"]["containers"][0]["env"] = variables
        pod = node.start([document])
        assert pod.files("/logs") == {}
        pod.try_creating("/logs/mine")
        assert node.files(path := f"{node.scratch}/web/{name}/mine"), f"{path} is missing."
