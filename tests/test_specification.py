"""The specification allows what Kubernetes documents, and no more. No node is involved."""

import pytest

from mountgate.harness import Volume, objects
from mountgate.mounts.specification.history import History
from mountgate.mounts.specification.pods import Undefined
from mountgate.mounts.specification.sights import Expectation, Sight
from mountgate.node.observe.files import EMPTY_DIRECTORY, RegularFile


def started(*uses):
    history = History()
    history.start(objects(*uses))
    return history


def faults(history, path, entries, is_live=False):
    pod = history.pods["app"]
    (mount,) = (each for each in pod.containers["main"].mounts if each.path == path)
    found = {
        name: RegularFile(e, 0o644) if isinstance(e, bytes) else e for name, e in entries.items()
    }
    sight = Sight("tmpfs", frozenset(), 0, 0, found, frozenset(), {})
    expectation = Expectation(pod, pod.containers["main"], mount, False, is_live)
    return [f"{fault.path} {fault.words}" for fault in expectation.faults_of_content(sight)]


def test_subpath_may_stay_old_until_its_container_restarts():
    history = started(Volume("secret", {"key": b"old"}).at("/key", "key"))
    history.update("Secret", "data", {"key": b"new"})

    assert faults(history, "/key", {"/key": b"old"}) == []
    assert faults(history, "/key", {"/key": b"new"}) == []
    assert faults(history, "/key", {"/key": b"old"}, is_live=True)
    history.restart("app", "main")
    assert faults(history, "/key", {"/key": b"old"})


def test_change_need_not_arrive_while_the_agent_is_down():
    history = started(Volume("configMap", {"a": b"0", "b": b"0"}).at("/data"))
    history.stop()
    history.update("ConfigMap", "data", {"a": b"1", "b": b"1"})

    assert faults(history, "/data", {"/data/a": b"0", "/data/b": b"0"}) == []
    assert faults(history, "/data", {"/data/a": b"1", "/data/b": b"0"})
    history.resume()
    assert faults(history, "/data", {"/data/a": b"0", "/data/b": b"0"})


@pytest.mark.parametrize(("shown", "is_allowed"), [(EMPTY_DIRECTORY, 1), (b"", 1), (b"old", 0)])
def test_absent_key_is_shown_as_anything_empty(shown, is_allowed):
    history = started(Volume("secret", {}).at("/key", "key"))

    assert bool(faults(history, "/key", {"/key": shown})) != is_allowed


def test_mount_point_may_show_in_another_mount_of_its_volume():
    outer = Volume("secret", {"key": b"value"})
    inner = Volume("emptyDir", name="inner")
    history = started(outer.at("/data"), inner.at("/data/lib/more"), outer.at("/again"))

    seen = {"/again/key": b"value", "/again/lib/more": EMPTY_DIRECTORY}
    assert faults(history, "/again", seen) == []
    assert faults(history, "/again", seen | {"/again/stray": EMPTY_DIRECTORY})


def test_reboot_empties_only_memory():
    memory = Volume("emptyDir", name="memory", fields={"medium": "Memory"})
    history = started(Volume("emptyDir").at("/disk"), memory.at("/memory"))
    written = [history.write("app", "main", path)[:2] for path in ("/disk", "/memory")]
    history.reboot()

    assert faults(history, "/disk", {}) == [f"{written[0][0]} is missing"]
    assert faults(history, "/memory", {}) == []
    assert faults(history, "/memory", dict(written[1:]))


def test_pod_waits_for_a_required_object():
    history = started(Volume("secret").at("/data"))
    assert not history.pods["app"].has_started

    history.update("Secret", "data", {})
    assert history.pods["app"].has_started


def test_mount_inside_a_file_is_undefined():
    data = Volume("secret", {"key": b"value"})

    with pytest.raises(Undefined, match="lies in a"):
        started(data.at("/key", "key"), Volume("emptyDir", name="inner").at("/key/more"))
