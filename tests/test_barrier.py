"""When the real kubelet's log shows that a sync is whole."""

from mountgate.drivers.kubelet.barrier import Progress

ASKED = ["SyncLoop UPDATE", "Waiting for volumes to attach and mount"]
STARTING = "Starting operationExecutor.MountVolume for volume data (UniqueName"
SUCCEEDED = "MountVolume.SetUp succeeded for volume data (UniqueName"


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
