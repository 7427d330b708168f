"""A dead mount is reported as dead, and never hides that data is lost."""

import errno
import os

import pytest

from mountgate.csi import publications
from mountgate.errors import DeadMount
from mountgate.node.observe import files
from mountgate.node.planting import fuse
from mountgate.trial import differences
from tests.test_csi import judged, variant

pytestmark = pytest.mark.shares

WITH_DAEMON = """
def node_get_capabilities(self, request):
    return messages.Capabilities()

def provide(self, request, directory):
    from mountgate.node.shares.filesystem import Filesystem
    os.makedirs(store := STORE + request.volume_id, exist_ok=True)
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    syscalls.mount(request.volume_id, directory, "fuse", options=options)
    filesystem = Filesystem(device, store)
    if not os.fork():
        while filesystem.answer():
            pass
        os._exit(0)
    os.close(device)
"""
OUTLIVE = "pods-outlive-the-plugin/{}-killed"


def with_daemon(tmp_path, more="", store="/var/lib/buckets/"):
    body = WITH_DAEMON.replace("STORE", repr(store))
    return variant(tmp_path, body + more)


def result_of(mountgate, command, select, *options):
    (result,) = judged(
        mountgate, command, "--level", "strict", *options, select=select
    ).results.values()
    return result


@pytest.mark.parametrize(
    ("lifecycle", "store"),
    [("inline", "/var/lib/buckets/"), ("persistent", "/var/lib/buckets/"), ("persistent", "/run/")],
)
def test_daemon_that_dies_with_the_plugin_loses_nothing(mountgate, tmp_path, lifecycle, store):
    result = result_of(mountgate, with_daemon(tmp_path, store=store), OUTLIVE.format(lifecycle))

    assert (result["outcome"], result["harm"], result["unseen"]) == ("failed", [], "")
    assert "mount is dead: it answers ENOTCONN" in result["message"]


@pytest.mark.parametrize("store", ["/var/lib/buckets/", "/run/buckets/"])
def test_loss_behind_a_dead_mount_is_found(mountgate, tmp_path, store):
    wipes = f"def start(self):\n    super().start()\n    os.system('rm -rf {store}')\n"
    command = with_daemon(tmp_path, wipes, store)
    result = result_of(mountgate, command, OUTLIVE.format("persistent"))

    assert result["harm"] == ["data-loss"]


@pytest.mark.parametrize("answer", ["ESTALE", "EIO"])
def test_files_that_answer_as_a_dead_mount_are_not_lost(mountgate, tmp_path, answer):
    fails = f"""
def start(self):
    super().start()
    from mountgate.node.shares.filesystem import Filesystem
    def refuse(*_):
        raise OSError({getattr(errno, answer)}, "")
    Filesystem._read = refuse
"""
    select = "comes-and-goes-with-its-pod/persistent"
    result = result_of(mountgate, with_daemon(tmp_path, fails), select)

    assert (result["outcome"], result["harm"]) == ("failed", [])
    assert f"mount is dead: it answers {answer}" in result["message"]


def test_daemon_of_a_stepped_plugin_is_not_held_up_by_our_looks(mountgate, tmp_path):
    rewrites = """
def republish(self, request):
    Path(request.target_path, "d").mkdir(exist_ok=True)
    Path(request.target_path, "d/new").write_text("new")
    Path(request.target_path, "d/new").rename(Path(request.target_path, "d/file"))
"""
    result = result_of(
        mountgate, with_daemon(tmp_path, rewrites), "republish-hides-no-file", "--timeout", 10
    )

    assert (result["outcome"], result["method"]) == ("passed", "stepping"), result["message"]


def test_comparison_of_files_says_dead_unless_others_differ_too(sandbox):
    sandbox.call(os.makedirs, "/mnt/all/dead")
    sandbox.call(fuse.mount_dead, "share", "/mnt/all/dead")
    seen = sandbox.call(files.visible, "/mnt/all")

    only_dead = differences.of_files(seen, {"dead/file": b"data"})
    also_gone = differences.of_files(seen, {"dead/file": b"data", "gone": b"data"})

    assert isinstance(only_dead, DeadMount)
    assert "The mount that holds /mnt/all/dead is dead" in str(only_dead)
    assert not isinstance(also_gone, DeadMount)
    assert also_gone.files == ["- /mnt/all/gone"]
    for look in (files.status, publications.contents):
        with pytest.raises(DeadMount):
            sandbox.call(look, "/mnt/all/dead")
