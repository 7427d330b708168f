"""When the real kubelet's log shows that a sync is whole."""

import pytest

from mountgate.kube.kubelet.barrier import Log, Progress

ASKED = ["SyncLoop UPDATE", "Waiting for volumes to attach and mount"]
VOLUME = "for volume data (UniqueName: kubernetes.io/secret/some-uid-data)"
STARTING = f"Starting operationExecutor.MountVolume {VOLUME}"
SUCCEEDED = f"MountVolume.SetUp succeeded {VOLUME}"


def feed(progress, *lines):
    for line in lines:
        progress.read(f"I {line} pod=default/app")


def running_pod():
    progress = Progress("default", "app", "some-uid", ["data"])
    feed(progress, *ASKED, STARTING, SUCCEEDED)
    return progress


def test_refresh_that_begins_after_the_change_counts():
    progress = running_pod()

    progress.begin(changed=True)
    feed(progress, *ASKED, STARTING)
    assert not progress.is_done
    feed(progress, STARTING, SUCCEEDED)

    assert (progress.is_done, progress.must_ask_again) == (True, False)


def test_refresh_that_was_under_way_does_not_count():
    progress = running_pod()
    feed(progress, STARTING)

    progress.begin(changed=True)
    feed(progress, *ASKED, STARTING, SUCCEEDED)
    assert (progress.is_done, progress.must_ask_again) == (False, True)
    feed(progress, *ASKED, STARTING, SUCCEEDED)

    assert progress.is_done


@pytest.mark.parametrize("step", ["SetUp", "NodeAffinity check", "NewMounter initialization"])
def test_refresh_ends_at_whichever_step_fails(step):
    progress = Progress("default", "app", "some-uid", ["data"])

    feed(progress, *ASKED, STARTING, f"Error: MountVolume.{step} failed {VOLUME} : why")

    assert (progress.is_done, [*progress.failures]) == (True, ["data"])


def test_lines_of_other_pods_do_not_count():
    progress = running_pod()
    progress.begin(changed=True)

    for line in (*ASKED, STARTING, SUCCEEDED):
        progress.read(f"I {line} pod=not-default/app".replace("some-uid", "other"))
    assert str(progress) == "notice the pod"
    failure = f"MountVolume.SetUp failed {VOLUME} : object default/app not registered"
    progress.read(f"I {failure}".replace("some-uid", "other"))

    assert progress.failures == {}


@pytest.mark.parametrize(
    "one_round",
    [
        ["SyncLoop (housekeeping)"],
        ['"SyncLoop (housekeeping)"', '"SyncLoop (housekeeping) end" duration="2ms"'],
    ],
    ids=["old", "new"],
)
def test_round_of_housekeeping_is_counted_once(tmp_path, one_round):
    log = Log(tmp_path / "log")
    skipped = "SyncLoop (housekeeping, skipped): sources aren't ready yet"
    lines = [skipped, *one_round, '"SyncLoop REMOVE" source="api"', *one_round, *one_round]
    (tmp_path / "log").write_text("".join(f"I0101 kubelet.go:1] {line}\n" for line in lines))

    log.catch_up([])

    assert (log.housekeepings, log.round_of_last_removal) == (3, 1)


def test_pod_that_mounts_nothing_never_says_that_it_waits_for_volumes():
    progress = Progress("default", "app", "some-uid", [], mounts_any=False)
    assert not progress.is_done

    feed(progress, "SyncLoop ADD")

    assert progress.is_done
