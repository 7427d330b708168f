"""No reader ever sees an update half done."""

from mountgate.harness import KINDS, Volume, scenario, variants
from mountgate.node.kernel.inotify import Change
from mountgate.node.observe.files import link_target
from mountgate.pods.in_container import versioned

KEYS = ["ca.crt", "config", "tls.crt", "tls.key"]
UPDATES = 10


def version(number):
    return {key: versioned(key, number) for key in KEYS}


@scenario(profile="writer", level="core", catches=["writes-in-place"], needs=["stepping"])
@variants(kind=KINDS)
def test_values_are_never_partial(node, cycles, kind):
    """A reader gets a whole value, old or new, and never a short, empty or mixed one."""
    data = Volume(kind, version(0))
    pod = node.run(data.at("/data"))
    readers = pod.readers("/data", KEYS)

    for cycle in cycles.at_least(UPDATES):
        pod.update(data, version(cycle))
        readers.assert_reached(cycle, never=["partial"])


@scenario(profile="writer", level="core", catches=["unlinks-before-linking"], needs=["stepping"])
@variants(kind=["secret", "configMap"])
def test_keys_are_never_missing(node, cycles, kind):
    """During an update, a reader never finds a key missing three times in a row."""
    data = Volume(kind, version(0))
    pod = node.run(data.at("/data"))
    readers = pod.readers("/data", KEYS)

    for cycle in cycles.at_least(UPDATES):
        pod.update(data, version(cycle))
        readers.assert_reached(cycle, never=["missing"])


@scenario(
    profile="writer",
    level="core",
    report="kubernetes-sigs/secrets-store-csi-driver#500",
    catches=["renames-key-by-key"],
    needs=["stepping"],
)
@variants(kind=["secret", "configMap"])
def test_keys_change_together(node, cycles, kind):
    """Once a reader has seen one key's new value, it never gets another key's old one."""
    # For a race, padding gives a writer that goes key by key work between the keys that are read.
    padding = [f"{key}.{n}" for key in KEYS for n in range(2 if node.machine.stepping else 20)]
    data = Volume(kind, version(0) | dict.fromkeys(padding, b"0"))
    pod = node.run(data.at("/data"))
    readers = pod.readers("/data", KEYS)

    for cycle in cycles.at_least(UPDATES):
        pod.update(data, version(cycle) | dict.fromkeys(padding, b"%d" % cycle))
        readers.assert_reached(cycle, never=["backwards"])


@scenario(
    profile="writer",
    level="core",
    report="kubernetes/kubernetes#114461",
    catches=["sets-access-after-swap"],
    needs=["stepping"],
)
def test_mode_is_never_wrong(node, cycles):
    """A private file is never readable by others, not even for a moment after an update."""
    data = Volume("secret", version(0), default_mode=0o400)
    pod = node.run(data.at("/data"))
    readers = pod.readers("/data", KEYS, mode=0o400)

    for cycle in cycles.at_least(UPDATES):
        pod.update(data, version(cycle))
        readers.assert_reached(cycle, never=["mode"])


@scenario(
    profile="writer",
    level="core",
    report="kubernetes/kubernetes#114461",
    catches=["sets-access-after-swap"],
    needs=["second-id", "stepping"],
)
@variants(kind=["secret", "configMap"])
def test_group_is_never_wrong(node, cycles, kind):
    """With fsGroup, a non-root reader is never locked out, and never sees another group."""
    data = Volume(kind, version(0))
    pod = node.run(data.at("/data"), user=1000, fs_group=2000)
    readers = pod.readers("/data", KEYS, group=2000)

    for cycle in cycles.at_least(UPDATES):
        pod.update(data, version(cycle))
        readers.assert_reached(cycle, never=["group", "missing"])


@scenario(profile="writer", level="core", report="spf13/viper#284", catches=["writes-in-place"])
@variants(kind=["secret", "configMap"])
def test_directory_watcher_is_told(node, cycles, kind):
    """One inotify watch on the volume's directory gets an event for every update."""
    data = Volume(kind, {"key": b"0"})
    pod = node.run(data.at("/data"))
    watcher = pod.watch("/data")

    for cycle in cycles:
        pod.update(data, {"key": b"%d" % cycle})
        assert pod.files("/data") == data.content
        assert watcher.events(), "A watcher of /data was not told of an update."


@scenario(
    profile="writer", level="core", feature="data-symlink", catches=["unlinks-before-linking"]
)
@variants(kind=["secret", "configMap"])
def test_data_link_is_swapped_by_rename(node, cycles, kind):
    """`..data` is a link that is replaced by one rename, which is the event reloaders wait for."""
    data = Volume(kind, {"key": b"0"})
    pod = node.run(data.at("/data"))
    watcher = pod.watch("/data")

    for cycle in cycles:
        pod.update(data, {"key": b"%d" % cycle})
        changes = [event.change.name for event in watcher.events() if event.name == "..data"]
        assert changes == ["MOVED_TO"], f"/data/..data had the events {changes}; expected MOVED_TO."
        assert pod.look(link_target, "/data/..data"), "/data/..data is not a link."
        assert pod.files("/data/..data") == data.content


@scenario(
    profile="writer",
    level="core",
    feature="data-symlink",
    report="kubernetes/kubernetes#93686",
    catches=["links-before-swap"],
)
def test_new_link_never_dangles(node, cycles):
    """A new key's link appears only after `..data` leads to its value."""
    data = Volume("secret", {"key": b"0"})
    pod = node.run(data.at("/data"))
    watcher = pod.watch("/data")

    for cycle in cycles:
        pod.update(data, {**data.content, f"added-{cycle}": b"new"})
        assert pod.files("/data") == data.content
        arrivals = [e.name for e in watcher.events() if e.change in Change.CREATE | Change.MOVED_TO]
        order = [name for name in arrivals if name in ("..data", f"added-{cycle}")]
        assert order[:1] == ["..data"], "A new key was linked before ..data was swapped."
