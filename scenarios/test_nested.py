"""A volume that is mounted inside another survives what happens to the outer one.

Removing a mount point from another namespace succeeds on a new kernel, and the mount vanishes. On
an old one it fails with EBUSY. `native` takes what this kernel does; `busy` is the old behaviour.
"""

from mountgate.harness import KINDS, Volume, manifest, scenario, variants

REPORT = "kubernetes/kubernetes#57421"
KERNELS = {"native": False, "busy": True}


@scenario(profile="writer", level="core", report=REPORT, catches=["prunes-foreign-paths"])
@variants(busy=KERNELS)
def test_inner_volume_survives_syncs(node, cycles, busy):
    """A volume mounted inside another stays readable while the outer one is synced."""
    pod = node.start(manifest("nested-secrets"))
    if busy:
        node.keep_busy(pod.volume_path("outer") + "/more")

    for _ in cycles.leaving_nothing():
        node.sync()
        assert pod.files("/secrets") == {"secret": b"outer", "more/secret": b"inner"}
        assert "/secrets/more" in pod.mounts()


@scenario(profile="writer", level="core", report=REPORT, catches=["prunes-foreign-paths"])
@variants(busy=KERNELS)
def test_secret_in_config_map_survives(node, cycles, busy):
    """A secret inside a configMap survives syncs, when the manifest lists the secret first."""
    pod = node.start(manifest("secret-in-configmap"))
    if busy:
        node.keep_busy(pod.volume_path("outer") + "/tls")

    for _ in cycles.leaving_nothing():
        node.sync()
        assert pod.files("/etc/broker/tls") == {"server.pem": b"certificate"}
        assert "/etc/broker/tls" in pod.mounts()


@scenario(
    profile="writer",
    level="core",
    report="kubernetes/kubernetes#44214",
    catches=["prunes-foreign-paths"],
)
@variants(kind=KINDS, busy=KERNELS)
def test_both_volumes_get_updates(node, cycles, kind, busy):
    """Updates of either volume arrive, leave the other alone, and leak no timestamp directory."""
    outer = Volume(kind, {"key": b"start"}, name="outer")
    inner = Volume("secret", {"key": b"start"}, name="inner")
    pod = node.run(outer.at("/data"), inner.at("/data/more"))
    if busy:
        node.keep_busy(pod.volume_path("outer") + "/more")
    pod.stage(inner, {"key": b"00000"})
    pod.update(outer, {"key": b"00000"})

    for cycle in cycles.at_least(2).leaving_nothing():
        pod.update(outer if cycle % 2 else inner, {"key": b"%05d" % cycle})
        assert pod.files("/data") == {"key": outer.content["key"], "more/key": inner.content["key"]}


@scenario(profile="writer", level="core", report=REPORT, catches=["prunes-foreign-paths"])
@variants(busy=KERNELS)
def test_three_deep(node, cycles, busy):
    """Three volumes inside one another, with plain directories between, all get updates."""
    volumes = [Volume("secret", {"key": b"start"}, name=name) for name in ("top", "mid", "low")]
    top, mid, low = volumes
    pod = node.run(top.at("/data"), mid.at("/data/a/b"), low.at("/data/a/b/c"))
    if busy:
        node.keep_busy(pod.volume_path("top") + "/a/b")
        node.keep_busy(pod.volume_path("mid") + "/c")
    node.sync()

    for cycle in cycles.at_least(2).leaving_nothing():
        for volume in volumes:
            pod.stage(volume, {"key": b"%05d" % cycle})
        node.sync()
        assert pod.files("/data") == dict.fromkeys(["key", "a/b/key", "a/b/c/key"], b"%05d" % cycle)


@scenario(profile="writer", level="core", catches=["spares-mount-points-by-prefix"])
@variants(busy=KERNELS)
def test_lookalike_siblings(node, cycles, busy):
    """Keys and mounts whose names only resemble a mount point's are not mistaken for it."""
    outer = Volume("secret", {"mor": b"0", "more.conf": b"0"}, name="outer")
    paths = {"a": "more", "b": "more-x", "c": "more/x"}
    inner = [
        Volume("secret", {"key": b"in"}, name=n).at(f"/data/{path}") for n, path in paths.items()
    ]
    pod = node.run(outer.at("/data"), *inner)
    if busy:
        node.keep_busy(pod.volume_path("outer") + "/more")
        node.keep_busy(pod.volume_path("outer") + "/more-x")
        node.keep_busy(pod.volume_path("a") + "/x")

    for cycle in cycles:
        assert pod.files("/data") == outer.content | {
            f"{path}/key": b"in" for path in paths.values()
        }
        pod.update(outer, {f"more{cycle}": b"new"})
    assert pod.files("/data") == outer.content | {f"{path}/key": b"in" for path in paths.values()}


@scenario(profile="writer", level="core", report=REPORT, catches=["prunes-foreign-paths"])
@variants(busy=KERNELS)
def test_empty_dir_keeps_its_files(node, cycles, busy):
    """What a container wrote to a nested emptyDir stays when the outer volume loses every key."""
    outer = Volume("configMap", {"key": b"0"}, name="outer")
    pod = node.run(outer.at("/data"), Volume("emptyDir", name="cache").at("/data/cache"))
    if busy:
        node.keep_busy(pod.volume_path("outer") + "/cache")
    assert pod.try_creating("/data/cache/mine") == "accepted", "The emptyDir is not writable."
    pod.update(outer, {"key": b"1"})

    for cycle in cycles.at_least(2).leaving_nothing():
        pod.update(outer, {} if cycle % 2 else {"key": b"2"})
        assert pod.files("/data") == outer.content | {"cache/mine": b"written by the container"}


@scenario(
    profile="writer",
    level="strict",
    catches=["removes-mount-point-with-key", "runtime-makes-mount-points"],
    evidence="Removing the key removes the live mount. On an old kernel the refresh fails "
    "instead, and the volume never changes again.",
)
@variants(busy=KERNELS)
def test_key_named_like_mount_point_is_removed(node, cycles, busy):
    """A key that a nested mount hides can be removed and added without harming that mount."""
    outer = Volume("secret", {"key": b"0", "more": b"hidden"}, name="outer")
    pod = node.run(
        outer.at("/data"), Volume("secret", {"key": b"in"}, name="inner").at("/data/more")
    )
    if busy:
        node.keep_busy(pod.volume_path("outer") + "/more")
    pod.update(outer, {"key": b"password-00000", "more": b"hidden"})

    for cycle in cycles.leaving_nothing():
        replaced, hidden = outer.content["key"], {} if cycle % 2 else {"more": b"hidden"}
        pod.update(outer, {"key": b"password-%05d" % cycle, **hidden})
        assert pod.files("/data") == {"key": outer.content["key"], "more/key": b"in"}
        node.assert_secret_is_nowhere(replaced)


@scenario(
    profile="writer",
    level="strict",
    catches=["links-first-component-only"],
    evidence="`d` is a real directory, so no link is made and `d/a` is silently missing.",
)
@variants(busy=KERNELS)
def test_item_beside_mount_point(node, cycles, busy):
    """The item `d/a` is delivered although another volume is mounted on `d/more`."""
    outer = Volume("secret", {"a": b"0"}, name="outer", items={"a": "d/a"})
    pod = node.run(
        outer.at("/data"), Volume("secret", {"key": b"in"}, name="inner").at("/data/d/more")
    )
    if busy:
        node.keep_busy(pod.volume_path("outer") + "/d/more")

    for cycle in cycles:
        pod.update(outer, {"a": b"%d" % cycle})
        assert pod.files("/data") == {"d/a": b"%d" % cycle, "d/more/key": b"in"}
