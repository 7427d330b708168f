"""Volumes on a block device or on FUSE: how they look, and what is said where none can be made."""

import os
import re

import pytest

from mountgate import programs
from mountgate.node.kernel import probes
from tests.commandline import TEARDOWN, after, needs_root

SCENARIO = """
from mountgate.harness import scenario

@scenario(profile="teardown", level="core")
def test_alone(dead_nodes):
    "A teardown copes with one kind of volume."
    dead_nodes.judge("{hazard}")
"""
ID = "volume/alone"
EMPTIES_DISKS = f"""
    findmnt -rn -t ext4 -o TARGET | grep "^$KUBELET_ROOT/" | xargs -rI@ find @ -mindepth 1 -delete
    {TEARDOWN}"""
"""It is sound but for volumes on ext4."""


def judge(mountgate, hazard, command, *options):
    (mountgate.directory / "test_volume.py").write_text(SCENARIO.format(hazard=hazard))
    return mountgate.check("--teardown-cmd", command, "--scenarios", ".", "-k", ID, *options)


def line_of_doctor(mountgate, what):
    return re.search(f"^.*{what}.*", mountgate("doctor").stdout, re.MULTILINE)[0]


@needs_root
def test_disk_looks_like_an_attached_one(mountgate):
    looks = f"""set -e
        grep -q "$KUBELET_ROOT.* ext4 " /proc/mounts || exec {TEARDOWN}
        test -b /dev/sdb
        place=$(findmnt -n -o TARGET /dev/sdb)
        mount | grep "^/dev/sdb on $place type ext4 "
        grep "^/dev/sdb $place ext4 " /proc/mounts
        df "$place" | grep "^/dev/sdb "
        test -d "$place/lost+found"
        umount /dev/sdb
        {TEARDOWN}"""

    assert judge(mountgate, "block-device", looks).status == 0


@needs_root
def test_teardown_that_empties_disks_is_rejected(mountgate):
    run = judge(mountgate, "block-device", EMPTIES_DISKS)

    assert (run.status, run.results[ID]["data_loss"]) == (1, True)


@needs_root
@pytest.mark.parametrize(
    ("script", "remedy"),
    [
        ('exec unshare -Ur "$@"', "Run it with sudo."),
        ('exec setpriv --bounding-set -mknod "$@"', "--privileged"),
        (
            'touch empty; mount --bind empty {mkfs}; exec "$@"',
            programs.how_to_install(["mkfs.ext4"]),
        ),
    ],
    ids=["no root", "no CAP_MKNOD", "no mkfs"],
)
def test_it_is_not_accepted_where_no_disk_can_be_made(tmp_path, script, remedy):
    mountgate = after(script.format(mkfs=os.path.realpath(programs.find("mkfs.ext4"))), tmp_path)

    run = judge(mountgate, "block-device", EMPTIES_DISKS)

    assert run.status == 3
    assert remedy in run.report["reason"]
    assert remedy in line_of_doctor(mountgate, "block device")


@needs_root
@pytest.mark.parametrize(("mode", "status"), [("666", 0), ("600", 3)])
def test_fuse_without_root_needs_only_the_device(tmp_path, mode, status):
    script = f"""
        mkdir -p own && mount -t tmpfs none own
        mknod -m {mode} own/fuse c 10 229 && chown 1234 own/fuse
        mount --bind own/fuse /dev/fuse && umount own
        exec unshare -Ur "$@"
    """

    run = judge(after(script, tmp_path), "live-fuse", TEARDOWN)

    assert run.status == status, run.text
    assert ("sudo" in run.report["reason"]) is (status == 3)


def test_kernel_says_which_filesystems_it_lacks(sandbox):
    assert not sandbox.call(probes.has_filesystem, "mountgate-has-none")
