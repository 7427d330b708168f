"""Where a volume's content comes from, and what happens when it is not there."""

from mountgate.harness import OBJECT_KINDS, Volume, config_map, manifest, scenario, secret, variants


@scenario(profile="mounts", level="core", catches=["leaves-base64"])
def test_secret_is_decoded(node, cycles):
    """A secret's `data` arrives decoded from base64, exactly once."""
    content = {"plain": b"hunter2", "looks-encoded": b"aHVudGVyMg=="}
    pod = node.run(Volume("secret", content).at("/data"))

    for _ in cycles:
        node.sync()
        assert pod.files("/data") == content


@scenario(profile="mounts", level="core", catches=["names-directory-after-object"])
@variants(kind=OBJECT_KINDS)
def test_one_object_in_two_volumes(node, cycles, kind):
    """Two volumes of one object each show their own items, and both get its updates."""
    one = Volume(kind, {"a": b"0", "b": b"0"}, name="one", items={"a": "a"}, object_name="shared")
    two = Volume(kind, name="two", items={"b": "b"}, object_name="shared")
    pod = node.run(one.at("/one"), two.at("/two"))

    for cycle in cycles:
        pod.update(one, {"a": b"a%d" % cycle, "b": b"b%d" % cycle})
        assert pod.files("/one") == {"a": b"a%d" % cycle}
        assert pod.files("/two") == {"b": b"b%d" % cycle}


@scenario(profile="mounts", level="core", catches=["ignores-namespace"])
@variants(kind=["secret", "configMap"])
def test_other_namespace_is_not_used(node, cycles, kind):
    """An object of the same name in another namespace is never delivered."""
    pod = node.run(Volume(kind, {"key": b"ours"}).at("/data"))
    (theirs,) = Volume(kind, {"key": b"theirs"}).objects()
    theirs["metadata"]["namespace"] = f"{node.namespace}-other"
    node.apply(theirs)

    for _ in cycles:
        node.sync()
        assert pod.files("/data") == {"key": b"ours"}


@scenario(
    profile="mounts", level="core", catches=["leaves-labels-unquoted", "freezes-pod-metadata"]
)
def test_downward_api_follows_metadata(node, cycles):
    """The downward API gives the pod's name, namespace, labels and annotations, and their edits."""
    pod = node.start(manifest("downward-api"))
    fixed = {"name": b"introspective", "namespace": node.namespace.encode()}
    assert pod.files("/metadata") == fixed | {
        "labels": b'release="blue"\ntier="web"',
        "build": b"41",
    }

    for cycle in cycles:
        pod.document["metadata"].update(
            labels={"run": f"r{cycle}"}, annotations={"build": f"{cycle}"}
        )
        node.apply(pod.document)
        node.sync()
        edited = {"labels": b'run="r%d"' % cycle, "build": b"%d" % cycle}
        assert pod.files("/metadata") == fixed | edited


@scenario(profile="mounts", level="core", catches=["ignores-divisor"])
def test_downward_api_gives_resources(node, cycles):
    """Resources are given in units of the divisor, rounded up."""
    pod = node.start(manifest("downward-api"))

    for _ in cycles:
        node.sync()
        assert pod.files("/resources") == {"cores": b"2", "millicores": b"10", "mebibytes": b"64"}


@scenario(profile="mounts", level="core", catches=["projects-first-source-only"])
def test_projected_sources_merge(node, cycles):
    """A projected volume merges a secret, a configMap and the downward API, and follows each."""
    pod = node.start(manifest("projected"))

    for cycle in cycles:
        password, host = b"password-%d" % cycle, b"host-%d" % cycle
        node.apply(secret("login", {"password": password}), config_map("endpoint", {"host": host}))
        node.sync()
        assert pod.files("/all") == {
            "auth/password": password,
            "auth/user": b"client",
            "host": host,
        }


@scenario(
    profile="mounts",
    level="core",
    catches=["requires-optional-objects", "remembers-deleted-objects"],
)
@variants(kind=OBJECT_KINDS)
def test_optional_object_comes_and_goes(node, cycles, kind):
    """An optional volume starts empty, fills when its object is created, and empties again."""
    data = Volume(kind, None, optional=True)
    pod = node.run(data.at("/data"))
    assert pod.files("/data") == {}

    for cycle in cycles.at_least(2):
        pod.update(data, {"key": b"%d" % cycle} if cycle % 2 else None)
        assert pod.files("/data") == (data.content or {})


@scenario(profile="mounts", level="core", catches=["tolerates-any-absence"])
@variants(kind=OBJECT_KINDS, at_first={"object": None, "key": {"other": b"x"}})
def test_start_waits_for_required(node, cycles, kind, at_first):
    """A container does not start while a required object or key is missing, and does afterwards."""
    data = Volume(kind, at_first, items={"key": "key"})
    path = f"/{node.namespace}"  # No other container on the node has a mount there.
    pod = node.offer(data.at(path))

    for _ in cycles:
        started = pod.is_running() or node.has_process_with_mount(path)
        assert not started, "The container started without what its volume requires."
        node.sync()

    pod.update(data, {"key": b"value"})
    assert pod.files(path) == {"key": b"value"}
    assert path in pod.mounts()


@scenario(profile="mounts", level="core", catches=["tolerates-any-absence"])
@variants(kind=OBJECT_KINDS)
def test_deleted_object_keeps_old_data(node, cycles, kind):
    """A running container keeps its data when a required object is deleted."""
    data = Volume(kind, {"key": b"value"})
    pod = node.run(data.at("/data"))
    pod.stage(data, None)

    for _ in cycles:
        node.sync()
        assert pod.files("/data") == {"key": b"value"}
