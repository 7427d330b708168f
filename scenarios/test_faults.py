"""The writer copes with damage, a full volume and its own death."""

import os

from mountgate.harness import Kill, Layout, Volume, scenario, variants


@scenario(
    profile="writer",
    level="core",
    report="kubernetes/kubernetes#121472",
    catches=["links-only-on-change"],
)
@variants(kind=["secret", "configMap"])
def test_deleted_key_is_restored(node, cycles, kind):
    """A key that is deleted from the node is back after a sync, with no change to the object."""
    pod = node.run(Volume(kind, {"key": b"value", "other": b"value"}).at("/data"))
    volume = pod.volume_path()

    for _ in cycles:
        assert pod.files("/data") == {"key": b"value", "other": b"value"}
        node.sandbox.call(os.unlink, f"{volume}/key")
        node.sync()
    assert pod.files("/data") == {"key": b"value", "other": b"value"}


@scenario(profile="writer", level="core", catches=["trusts-its-memory"])
@variants(kind=["secret", "configMap"])
def test_deleted_file_is_restored(node, cycles, kind):
    """If the file behind a key's link is deleted on the node, the next sync restores it."""
    pod = node.run(Volume(kind, {"key": b"value", "other": b"value"}).at("/data"))
    volume = pod.volume_path()

    for _ in cycles:
        assert pod.files("/data") == {"key": b"value", "other": b"value"}
        node.sandbox.call(os.unlink, node.sandbox.call(os.path.realpath, f"{volume}/key"))
        node.sync()
    assert pod.files("/data") == {"key": b"value", "other": b"value"}


@scenario(
    profile="writer",
    level="strict",
    report="kubernetes/kubernetes#113242",
    catches=["deletes-before-writing", "tears-down-on-failure", "keeps-orphaned-generations"],
    evidence="The failed refresh tears the volume down: the container's configMap goes empty, "
    "and its secret never changes again.",
    needs=["own-node"],
)
@variants(kind=["secret", "configMap"], root=[Layout.TMPFS])
def test_full_volume_keeps_last_good_content(node, cycles, kind, root):
    """An update that does not fit leaves the old content whole, and arrives once there is room."""
    data = Volume(kind, {"a": b"", "b": b""})
    pod = node.run(data.at("/data"))
    steady = node.steady_footprint(
        lambda number: pod.update(data, dict.fromkeys("abz", b"%02d" % number * 50_000))
    )
    old, new = data.content, dict.fromkeys("abz", b"n" * 100_000)

    with node.full(pod.volume_path()):
        pod.stage(data, dict.fromkeys("abc", b"n" * 100_000))
        for _ in cycles:
            node.sync()
            assert pod.files("/data") == old

    pod.update(data, new)
    assert pod.files("/data") == new
    node.assert_cleaned_up(steady)


@scenario(
    profile="writer",
    level="strict",
    report="kubernetes/kubernetes#123604",
    catches=["keeps-orphaned-generations"],
    evidence="The timestamp directory that was being written is never deleted.",
    needs=["own-node"],
)
@variants(kind=["secret", "configMap"])
def test_killed_writer_converges(node, cycles, kind):
    """If the node is killed at any point in an update, it then finishes it and leaves no debris."""
    data = Volume(kind, {"key": b"start", "only-000": b"x"})
    pod = node.run(data.at("/data"))
    volume = pod.volume_path()
    steady = node.steady_footprint(
        lambda number: pod.update(data, {"key": b"%d" % number, f"only-0-{number}": b"x"})
    )
    # The `pid` is only the driver's word. A kill must be seen to cut an update short.
    interrupted = False

    for step in cycles.at_least(8):
        old = {"/data/key": data.content["key"]}
        pod.stage(data, {"key": b"%05d" % step, f"only-{step:03}": b"x"})
        pause = 0 if interrupted or step == 1 else 1
        if kill := node.sync_until_killed(volume, at_change=step, pause=pause):
            interrupted |= kill is Kill.TAKEN_OVER or pod.files("/data") != data.content
            if pod.read("/data/key") != old:
                assert pod.read("/data/key") == {"/data/key": data.content["key"]}
            with node.stopped(kill=True):
                pass
        assert pod.files("/data") == data.content
        node.assert_cleaned_up(steady)
    if not interrupted:
        node.reject_harmless_kills()
