"""A node opens and lists only its own disks. Each other disk here is a canary of the test's."""

import errno
import fcntl
import os
import re
import signal
import stat
import struct
import subprocess
import uuid
from pathlib import Path

import pytest

from mountgate import programs
from mountgate.errors import Unavailable
from mountgate.node.sandbox.layout import Blueprint
from tests import inside
from tests.commandline import (
    COMMAND,
    CONTROL,
    TEARDOWN,
    TOP,
    after,
    cgroups_of,
    needs_root,
    processes_with,
    wait_until,
)

pytestmark = needs_root

REFUSED = "Operation not permitted"
LISTS = "ls /sys/block /sys/class/block /sys/dev/block; cat /proc/partitions /proc/diskstats"


@pytest.fixture
def canary(tmp_path):
    """A loop device outside every node, with ext4. It goes when its descriptor is closed."""
    (image := tmp_path / "canary.img").write_bytes(bytes(2 << 20))
    subprocess.run([programs.find("mkfs.ext4"), "-qO^has_journal", image], check=True)
    with open(image, "r+b") as file, open("/dev/loop-control") as control:

        def take_free_one():
            autoclear, get_free, configure = 4, 0x4C82, 0x4C0A
            try:
                loop = os.open(f"/dev/loop{fcntl.ioctl(control, get_free)}", os.O_RDWR)
            except OSError:
                return None
            try:
                fcntl.ioctl(loop, configure, struct.pack("I56xI240x", file.fileno(), autoclear))
            except OSError:
                return os.close(loop)
            return loop

        loop = wait_until(take_free_one)
    yield os.fstat(loop).st_rdev
    os.close(loop)


@pytest.fixture
def neighbour(sandboxes):
    with sandboxes.create(Blueprint(carried=(str(TOP),))) as made:
        yield made


def numbers(device):
    return f"{os.major(device)} {os.minor(device)}"


def reads(device):
    return f"rm -f /dev/made; mknod /dev/made b {numbers(device)} && head -c1 /dev/made | wc -c"


def can_open(node, device):
    said = node.call(inside.shell, reads(device))
    assert said == "1\n" or REFUSED in said, said
    return said == "1\n"


def test_command_cannot_open_a_disk_of_the_hosts(mountgate, canary):
    command = f"""
        mknod /dev/made b {numbers(canary)}
        echo "read: $(head -c1 /dev/made 2>&1)"
        echo "write: $(dd if=/dev/zero of=/dev/made count=1 2>&1)"
        mkdir /run/disk; mount -t ext4 /dev/made /run/disk 2>/dev/null || echo not mounted"""

    output = mountgate.check("--teardown-cmd", command, "-k", CONTROL).results[CONTROL]["output"]

    assert re.findall(rf"(\w+): .*{REFUSED}", output) == ["read", "write"], output
    assert "not mounted" in output


@pytest.mark.parametrize("cgroups", [False, True], ids=["plain", "for a container runtime"])
def test_devtmpfs_gives_no_disk_but_the_nodes_own(sandboxes, canary, cgroups):
    name = Path(f"/sys/dev/block/{numbers(canary).replace(' ', ':')}").resolve().name
    with sandboxes.create(Blueprint(carried=(str(TOP),), cgroups=cgroups)) as node:
        own = node.call(inside.attach_disk, "sdb")
        node.call(inside.shell, "mkdir /run/all; mount -t devtmpfs none /run/all")

        assert REFUSED in node.call(inside.shell, f"head -c1 /run/all/{name}")
        for path in (f"/run/all/loop{own.number}", "/run/all/zero", "/dev/sdb", own.path):
            assert node.call(inside.shell, f"head -c1 {path}") == "\0"


def test_two_nodes_neither_open_nor_list_each_others_disks(sandbox, neighbour):
    sdb, sdc = sandbox.call(inside.attach_disk, "sdb"), neighbour.call(inside.attach_disk, "sdc")

    for node, name, own, other in ((sandbox, "sdb", sdb, sdc), (neighbour, "sdc", sdc, sdb)):
        assert can_open(node, own.device)
        assert not can_open(node, other.device)
        assert node.call(inside.shell, "lsblk -arno NAME; losetup -a") == f"{name}\n"
        listed = node.call(inside.shell, LISTS)
        assert {*re.findall(r"\b(?:sd.|loop\d+)\b", listed)} == {name}
        assert re.findall(r"\d+:\d+", listed) == [numbers(own.device).replace(" ", ":")]


def test_released_disk_cannot_be_opened_through_its_old_file(sandbox):
    loop = sandbox.call(inside.attach_disk, "sdb")
    # Held open, it keeps its file, and no other run is given its number.
    sandbox.call(os.dup, loop.descriptor)
    assert stat.S_ISBLK(sandbox.call(os.stat, "/dev/sdb").st_mode)

    sandbox.call(loop.release)

    assert REFUSED in sandbox.call(inside.shell, "head -c1 /dev/sdb")


def test_partition_comes_and_goes_with_its_disk(sandbox, neighbour):
    loop = sandbox.call(inside.attach_disk, "sdb", partitions=True)
    sandbox.call(os.dup, loop.descriptor)
    sandbox.call(loop.add_partition, 32768, 32768)
    listed = (loop.in_sysfs / f"loop{loop.number}p1/dev").read_text()
    partition = os.makedev(*map(int, listed.split(":")))

    assert can_open(sandbox, partition)
    assert not can_open(neighbour, partition)

    sandbox.call(loop.release)
    assert not can_open(sandbox, partition)


@pytest.mark.parametrize("code", [errno.ENXIO, errno.EBUSY], ids=errno.errorcode.get)
def test_device_that_cannot_be_taken_is_given_up_and_forbidden(sandbox, canary, code):
    with pytest.raises(Unavailable, match="a free loop device"):
        sandbox.call(inside.attach_when_offered_only, canary, code)

    assert not can_open(sandbox, canary)


def test_other_disks_stay_unlisted_after_every_tmpfs_is_unmounted(sandbox, canary):
    before = sandbox.call(inside.shell, LISTS)

    sandbox.call(inside.shell, "umount -a -t tmpfs; umount /proc/partitions /sys/block")

    assert sandbox.call(inside.shell, LISTS) == before
    assert "loop" not in before


@pytest.mark.parametrize(
    "script",
    [
        "findmnt -rn -t cgroup2 -o TARGET | xargs -n1 umount -l",
        "findmnt -rn -t cgroup2 -o TARGET | xargs -n1 mount -o remount,bind,ro",
    ],
    ids=["no cgroup v2", "read-only"],
)
def test_nodes_run_without_a_guard_and_doctor_says_so(mountgate, tmp_path, script):
    unguarded = after(f'{script}; exec "$@"', tmp_path)

    assert unguarded.check("--teardown-cmd", TEARDOWN, "-k", CONTROL).status == 0
    assert "no   keeping a node from the host's disks: needs a cgroup" in unguarded("doctor").stdout
    assert "yes  keeping a node from the host's disks" in mountgate("doctor").stdout


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
@pytest.mark.parametrize("generation", [0, 1, 2], ids=["harness", "server", "server's child"])
def test_no_cgroup_is_left_after_a_signal(tmp_path, generation, how):
    mark = f"MOUNTGATE_TEST={uuid.uuid4()}"
    options = ["--teardown-cmd", "sleep 600", "--env", mark, "-n", "0", "-k", CONTROL]
    harness = subprocess.Popen(
        ["env", mark, *COMMAND, "check", *options, "--timeout", "600"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_until(lambda: "sleep 600 " in processes_with(mark).values())
    ours = processes_with(mark)
    family = [harness.pid, *sorted(pid for pid in ours if "sandbox.server" in ours[pid])]
    assert cgroups_of(ours)

    os.kill(family[generation], how)
    if generation == 2 and how == signal.SIGTERM:  # As PID 1 of its namespace, it gets none.
        harness.terminate()

    harness.wait(60)
    wait_until(lambda: not processes_with(mark))
    assert not cgroups_of(ours)
