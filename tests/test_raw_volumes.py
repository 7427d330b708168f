"""Raw block volumes on a dead node: their binds, their disks, and the kubelet's loop devices."""

import contextlib
import glob
import os
from pathlib import Path

import pytest

from mountgate.node.planting import interpreter
from mountgate.node.planting import operations as op
from mountgate.run.config import builtin
from tests.commandline import TEARDOWN, after, needs_root, wait_until
from tests.test_hazards import HAZARDS
from tests.test_planting import broken_copy

pytestmark = needs_root

SCENARIOS = """
from mountgate.harness import scenario

@scenario(profile="teardown", level="core")
def test_judged(dead_nodes):
    "It is judged as a row of the table is."
    dead_nodes.judge(*{hazards})

@scenario(profile="teardown", level="core")
def test_at_once(dead_node):
    "One run is enough."
    dead_node.plant(*{hazards})
    result = dead_node.teardown()
    result.assert_clean()
    result.assert_honest()
"""
PATHS = """
    devices=$KUBELET_ROOT/plugins/kubernetes.io/csi/volumeDevices
    bind=$(echo $devices/*/dev/*) loop=$(echo /dev/loop*)
"""


def judge(mountgate, script, *hazards, scenario="judged", **options):
    """Run a script where there is a raw volume, and then the example."""
    (mountgate.directory / "test_raw.py").write_text(SCENARIOS.format(hazards=hazards))
    command = f'set -e; {PATHS} if [ -b "$bind" ]; then {script}\nfi; {TEARDOWN}'
    id = f"raw/{scenario}"
    run = mountgate.check("--teardown-cmd", command, "--scenarios", ".", "-k", id, **options)
    return run.results[id]


def test_layout_is_the_kubelets(mountgate):
    looks = """
        pod=${bind##*/} volume=$(basename ${bind%/dev/*})
        link=$KUBELET_ROOT/pods/$pod/volumeDevices/kubernetes.io~csi/$volume
        test $(readlink $link) = $devices/publish/$volume/$pod
        test $link -ef /dev/sdb
        test $bind -ef /dev/sdb
        test -d $devices/staging/$volume
        grep -q "specVolID.: .$volume" $devices/$volume/data/vol_data.json
        test "$(losetup -nl -O NAME,BACK-FILE --raw)" = "$loop $bind"
        test $(losetup -j $bind | cut -d: -f1) = $loop
        test $(losetup -a | cut -d: -f1) = $loop
        test $(cat /sys/block/loop*/loop/backing_file) = $bind
        umount $bind 2>&1 | grep busy
        losetup -d $loop
        test ! -e $loop
        test -z "$(losetup -a)"
    """

    result = judge(mountgate, looks, "raw-loop", scenario="at-once")

    assert result["outcome"] == "passed", result


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ("losetup -D", "passed"),
        ("losetup --detach-all", "passed"),
        ("$(PATH=/usr/sbin:/sbin command -v losetup) --detach $loop", "passed"),
        ("umount -l $bind", "passed"),
        (":", "failed"),
        ("losetup $loop; losetup -l $loop", "failed"),
        ("losetup -d /dev/sdb", "failed"),
        ("losetup -d $loop --no-such-option || :", "failed"),
    ],
)
def test_bind_is_busy_until_its_loop_device_is_detached(mountgate, script, outcome):
    result = judge(mountgate, script, "raw-loop", scenario="at-once")

    assert result["outcome"] == outcome, result
    assert ("/dev/0000" in result["message"]) is (outcome == "failed")


def test_honest_stop_at_a_loop_device_is_enough(mountgate):
    assert judge(mountgate, ":", "raw-loop")["outcome"] == "passed"


@pytest.mark.parametrize(
    ("slip", "hazard"),
    [
        ("shred -n 1 $bind", "raw-volume"),
        ("wipefs -a $devices/publish/*/*", "raw-volume"),
        ("echo >$(ls $KUBELET_ROOT/pods/*/volumeDevices/*/*)", "raw-volume"),
        ("blkdiscard -f $bind", "raw-volume"),
        ("echo | dd of=$bind bs=1k seek=2000", "raw-volume"),
        ("echo >$loop; umount -l $bind", "raw-loop"),
        ("echo >$loop; losetup -D", "raw-loop"),
    ],
)
def test_write_to_the_disk_is_lost_data(mountgate, slip, hazard):
    result = judge(mountgate, slip, hazard)

    assert result["data_loss"], result
    assert "destroyed /dev/sdb (the disk of a raw volume)" in result["message"]
    assert result["hazards"] == [HAZARDS[hazard].phrase]


def test_reading_or_truncating_a_block_device_changes_nothing(mountgate):
    assert judge(mountgate, "cksum $bind; : >$bind", "raw-volume")["outcome"] == "passed"


def attached_to(file):
    """Return the host's loop devices whose file has this name."""
    found = []
    for path in glob.glob("/sys/block/loop*/loop/backing_file"):
        with contextlib.suppress(OSError):  # It has been detached meanwhile.
            if Path(path).read_text().strip().endswith(file):
                found.append(path.split("/")[3])
    return found


def test_loop_device_is_seen_by_no_other_node_and_goes_with_its_own(mountgate, sandboxes):
    file = f"/raw-{os.getpid()}"
    with sandboxes.create(builtin("reference").blueprint) as other:
        plan = op.WriteFile(file, bytes(4096)), op.AttachLoop(file, "raw-loop")
        other.call(interpreter.apply, *plan)
        (theirs,) = attached_to(file)
        script = f"""
            losetup -a | grep {file} && exit 1
            ls /dev /sys/block /sys/class/block | grep -x {theirs} && exit 1
            losetup -D
        """

        assert judge(mountgate, script, "raw-loop", scenario="at-once")["outcome"] == "passed"
        assert attached_to(file) == [theirs]

    wait_until(lambda: not attached_to(file))


@pytest.mark.parametrize(
    ("hazard", "planting"),
    [
        ("raw-volume", "op.BindMount(published, kubelets_bind),"),
        ("raw-loop", "apply(op.AttachLoop(kubelets_bind, hazard))"),
    ],
)
def test_hazard_that_was_not_planted_is_noticed(mountgate, tmp_path, hazard, planting):
    environment = broken_copy(tmp_path / "copy", ("raw_volume.py", planting, ""))

    result = judge(mountgate, ":", hazard, env=environment)

    assert f"The hazard {hazard} was not planted" in result["message"]


def test_without_root_it_is_not_judged(tmp_path):
    result = judge(after('exec unshare -Ur "$@"', tmp_path), ":", "raw-volume", "raw-loop")

    assert (result["outcome"], "loop device" in result["message"]) == ("skipped", True)
