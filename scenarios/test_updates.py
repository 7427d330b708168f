"""A change to an object reaches the running container, and nothing else changes."""

from mountgate.harness import KINDS, OBJECT_KINDS, Volume, scenario, variants


@scenario(profile="writer", level="core", catches=["compares-sizes"])
@variants(kind=KINDS)
def test_changed_value_arrives(node, cycles, kind):
    """A new value arrives in one sync, be it as long as the old one, shorter or longer."""
    values = [b"same length B", b"same", b"same length A", b"same length A, and more", b""]
    data = Volume(kind, {"key": b"same length A", "other": b"constant"})
    pod = node.run(data.at("/data"))

    for cycle in cycles.at_least(len(values)):
        pod.update(data, {"key": values[(cycle - 1) % len(values)], "other": b"constant"})
        assert pod.files("/data") == data.content


@scenario(
    profile="writer",
    level="core",
    catches=["compares-first-key", "compares-trimmed-values", "compares-values-without-names"],
)
@variants(kind=["secret", "configMap"])
def test_slightest_change_arrives(node, cycles, kind):
    """Small changes arrive too: one key of several, a final newline, swapped values, a new name."""
    versions = [
        {"a": b"1", "b": b"2", "c": b"3"},
        {"a": b"1", "b": b"4", "c": b"3"},
        {"a": b"1", "b": b"4", "c": b"3\n"},
        {"a": b"4", "b": b"1", "c": b"3\n"},
        {"a": b"41", "b": b"", "c": b"3\n"},
        {"a": b"41", "b": b"", "d": b"3\n"},
    ]
    data = Volume(kind, versions[0])
    pod = node.run(data.at("/data"))

    for cycle in cycles.at_least(len(versions) - 1):
        pod.update(data, versions[cycle % len(versions)])
        assert pod.files("/data") == data.content


@scenario(profile="writer", level="core", catches=["links-only-at-first"])
@variants(kind=OBJECT_KINDS)
def test_added_key_appears(node, cycles, kind):
    """A key that is added appears beside the others."""
    data = Volume(kind, {"first": b"0"})
    pod = node.run(data.at("/data"))

    for cycle in cycles:
        pod.update(data, {**data.content, f"added-{cycle}": b"%d" % cycle})
        assert pod.files("/data") == data.content


@scenario(profile="writer", level="core", catches=["leaves-dangling-links"])
@variants(kind=OBJECT_KINDS)
def test_removed_key_disappears(node, cycles, kind):
    """A key that is removed leaves nothing behind, not even a dangling link."""
    data = Volume(kind, {f"key-{number}": b"value" for number in range(cycles.count + 1)})
    pod = node.run(data.at("/data"))

    for cycle in cycles:
        pod.update(data, {key: b"value" for key in data.content if key != f"key-{cycle}"})
        assert pod.files("/data") == data.content


@scenario(profile="writer", level="core", catches=["leaves-dangling-links"])
@variants(kind=["secret", "configMap"])
def test_removed_item_takes_its_directory(node, cycles, kind):
    """When the last file in a directory goes, so does the directory; its neighbours stay."""
    paths = {"a": "shared/a", "b": "shared/b", "c": "alone/deep/c"}
    data = Volume(kind, dict.fromkeys(paths, b"x"), items=paths, optional=True)
    pod = node.run(data.at("/data"))

    for cycle in cycles:
        pod.update(data, dict.fromkeys("a" if cycle % 2 else "abc", b"x"))
        assert pod.files("/data") == {paths[key]: b"x" for key in data.content}


@scenario(profile="writer", level="core", catches=["skips-empty-payload"])
@variants(kind=OBJECT_KINDS)
def test_volume_empties_and_refills(node, cycles, kind):
    """Removing every key empties the volume, and it fills again afterwards."""
    data = Volume(kind, {"a": b"1", "b": b"2"})
    pod = node.run(data.at("/data"))

    for cycle in cycles.at_least(2):
        pod.update(data, {} if cycle % 2 else {"a": b"%d" % cycle})
        assert pod.files("/data") == data.content


@scenario(profile="writer", level="core", catches=["rewrites-every-sync"])
@variants(kind=KINDS)
def test_unchanged_sync_touches_nothing(node, cycles, kind):
    """A sync with nothing to do replaces and modifies no file, so it wakes no reloader."""
    pod = node.run(Volume(kind, {"a": b"1", "b": b""}, items={"a": "a", "b": "d/b"}).at("/data"))
    paths = ["/data/a", "/data/d/b"]
    before = [pod.status(path) for path in paths]
    watcher = pod.watch("/data", *paths)

    for _ in cycles:
        node.sync()
        events = [event for event in watcher.events() if not event.name.startswith("..")]
        assert not events, f"An unchanged sync caused the event {events[0]}."
        assert [pod.status(path) for path in paths] == before, "An unchanged sync replaced a file."
        assert pod.files("/data") == {"a": b"1", "d/b": b""}


@scenario(profile="writer", level="core", catches=["trusts-its-memory", "compares-sizes"])
@variants(kind=KINDS)
def test_altered_bytes_are_restored(node, cycles, kind):
    """If a volume's file is overwritten on the node, the next sync restores it."""
    pod = node.run(Volume(kind, {"key": b"genuine"}).at("/data"))
    volume = pod.volume_path()

    for _ in cycles:
        assert pod.files("/data") == {"key": b"genuine"}
        node.write(f"{volume}/key", b"altered")
        node.sync()
    assert pod.files("/data") == {"key": b"genuine"}


@scenario(
    profile="writer",
    level="strict",
    catches=["trips-over-type-change"],
    evidence="The refresh fails and the volume is torn down: the container's configMap goes "
    "empty and its secret stale, for good.",
)
@variants(kind=["secret", "configMap"])
def test_file_becomes_directory(node, cycles, kind):
    """A path can change from a file to a directory, and back."""
    paths = {"file": "x", "inside": "x/y"}
    data = Volume(kind, {"file": b"0"}, items=paths, optional=True)
    pod = node.run(data.at("/data"))

    for cycle in cycles.at_least(2):
        key = "inside" if cycle % 2 else "file"
        pod.update(data, {key: b"%d" % cycle})
        assert pod.files("/data") == {paths[key]: b"%d" % cycle}
