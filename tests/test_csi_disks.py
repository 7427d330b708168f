"""--csi-disk, as the maintainer of a disk plugin uses it."""

import importlib
import json
import os
import re
import signal
import subprocess
import textwrap
import uuid
from pathlib import Path

import pytest

from mountgate import programs
from mountgate.csi.cloud import contents
from mountgate.node.disks import filesystems
from tests import inside
from tests.commandline import COMMAND, PYTHON, TOP, after, processes_with, wait_until

pytestmark = pytest.mark.disks

REFERENCE = f"{PYTHON} -m mountgate.builtin.csi_plugin --disks"
VOLUMES = TOP / "fixtures/manifests/csi-disks.yaml"
LINK = "/dev/disk/by-volume/{handle}"
PLAIN = "csi-disks/disk/001-plain"


def options(command, select, volumes=VOLUMES):
    return "--csi-cmd", command, "--csi-volume", volumes, "--csi-disk", LINK, "-k", select


def variant(directory, body):
    """The command line of the reference disk plugin, with these methods replaced."""
    (directory / "variant.py").write_text(
        "import subprocess, time\n"
        "from mountgate.builtin import csi_plugin, flaws\n"
        "from mountgate.builtin.csi.disks import *\n"
        f"class Variant(DiskPlugin):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        "flaws.FLAWS['variant'] = Variant\n"
        "csi_plugin.main(['variant'], disks=True)\n"
    )
    return f"{PYTHON} variant.py"


def judged(mountgate, command, *hazards):
    (mountgate.directory / "test_own.py").write_text(
        "from mountgate.harness import scenario\n"
        "@scenario(profile='csi', level='core', needs=['stepping'])\n"
        f"def test_disk(disks):\n    'A disk is kept.'\n    disks.judge(*{hazards})\n"
    )
    run = mountgate.check(*options(command, "own/disk"), "--scenarios", ".")
    return run.results["own/disk"]


def test_example_is_accepted_with_the_guides_command(mountgate):
    for module in ("grpc", "grpc_tools.protoc"):
        importlib.import_module(module)  # Bytecode that a node writes is not kept.
    example = TOP / "examples/csi-disk"

    run = mountgate.check(
        *("--csi-cmd", f"{PYTHON} {example}/plugin.py", "--csi-volume", example / "volume.yaml"),
        *("--csi-disk", "/dev/disk/by-id/example-{handle}", "--level", "strict"),
    )

    assert run.status == 0, run.text
    assert {
        "csi-disks/disk/014-blank-kill",
        "csi-faults/staging-recovers/persistent-stage-kill",
    } < (run.ids("passed"))
    assert "does not offer a second filesystem type" in run.report["reason"]


def test_reference_passes_on_disks_what_any_plugin_must(mountgate):
    run = mountgate.check(*options(REFERENCE, "not csi-disk"), "--level", "strict")

    assert run.status == 0, run.text
    assert "csi-pods/mount-group-grants-access/persistent" in run.ids("passed")


@pytest.mark.parametrize("fstype", ["ext4", "xfs"])
@pytest.mark.parametrize("content", ["data", "dirty-journal", "zeroed-superblock"])
def test_own_look_finds_what_was_planted_until_it_is_formatted(sandbox, content, fstype):
    image, held = sandbox.call(contents.make, content, 64 << 20, fstype, "vol-1", False)
    look = (image, fstype, held.files)
    assert sandbox.call(filesystems.lost, *look) == []

    force = "-fq" if fstype == "xfs" else "-Fq"
    sandbox.call(filesystems.run_tool, f"mkfs.{fstype}", force, image.path)

    assert sandbox.call(filesystems.lost, *look) == [*held.files]


@pytest.mark.parametrize(
    ("content", "seen"),
    [
        ("blank", ""),
        ("zeroed-superblock", ""),
        ("half-formatted", ""),
        ("other-filesystem", "TYPE=xfs"),
        ("partitions", "PTTYPE=dos"),
        ("encrypted", "TYPE=crypto_LUKS"),
    ],
)
def test_blkid_sees_each_content_as_on_a_real_disk(sandbox, content, seen):
    image, _ = sandbox.call(contents.make, content, 64 << 20, "ext4", "vol-1", False)

    assert sandbox.call(filesystems.signature, image).partition(" ")[0] == seen


@pytest.mark.parametrize("fstype", ["ext4", "xfs"])
def test_huge_disk_costs_only_what_is_written(sandbox, fstype):
    image, _ = sandbox.call(contents.make, "data", 1 << 40, fstype, "vol-1", False)

    status = sandbox.call(os.stat, image.path)
    assert status.st_size == 1 << 40
    assert status.st_blocks * 512 < 64 << 20


def test_plugin_finds_its_disk_as_on_a_real_node(mountgate, tmp_path):
    context = {"where": "{device} {index} {handle}"}
    attachment = {"kind": "VolumeAttachment", "status": {"attachmentMetadata": context}}
    (volumes := tmp_path / "v.yaml").write_text(
        f"{VOLUMES.read_text()}---\n{json.dumps(attachment)}"
    )
    command = variant(
        tmp_path,
        """
        def stage_filesystem(self, request, mount):
            super().stage_filesystem(request, mount)
            self.told = request.publish_context["where"]
        def node_unstage_volume(self, request):
            look = "lsblk -rno NAME,SIZE,TYPE,FSTYPE,SERIAL; readlink /dev/disk/by-volume/*"
            raise Refusal("INTERNAL", f"{self.told} {subprocess.getoutput(look)}")
        """,
    )

    message = mountgate.check(*options(command, PLAIN, volumes)).results[PLAIN]["message"]

    assert "(/dev/sdb 0 vol-0a51c3e7 sdb 1G disk ext4 vol-0a51c3e7\n../../sdb)" in message


def test_plugin_that_goes_by_lsblk_sees_partitions(mountgate, tmp_path):
    body = """
        def is_blank(self, device):
            return subprocess.getoutput(f"lsblk -rno FSTYPE {device}").split() == []
        """

    assert judged(mountgate, variant(tmp_path, body), "partitions")["outcome"] == "passed"


def test_plugin_that_waits_inside_the_call_gets_its_late_disk(mountgate, tmp_path):
    body = """
        def find(self, volume_id):
            while not os.path.exists(f"{LINKS}/{volume_id}"):
                time.sleep(0.1)
            return super().find(volume_id)
        """

    assert judged(mountgate, variant(tmp_path, body), "late")["outcome"] == "passed"


def test_check_that_comes_after_blkid_is_too_late(mountgate, tmp_path):
    body = """
        def is_blank(self, device):
            return not formatting.probe(device) and bool(formatting.start_of(device))
        """

    result = judged(mountgate, variant(tmp_path, body), "failing-reads")

    assert result["harm"] == ["data-loss"]
    assert result["message"].startswith("When reads of the disk failed until blkid ended: /dev/sdb")


@pytest.mark.parametrize(
    ("repair", "hazards", "harm"),
    [
        ("e2fsck -fy", ["zeroed-superblock"], []),
        ("xfs_repair", ["zeroed-superblock", "xfs"], []),
        ("xfs_repair -L", ["dirty-journal", "xfs"], ["data-loss"]),
    ],
)
def test_repair_is_judged_by_what_it_keeps(mountgate, tmp_path, repair, hazards, harm):
    body = f"""
        def check_type(self, device, fstype):
            subprocess.run(f"{repair} {{device}}", shell=True)
        """

    result = judged(mountgate, variant(tmp_path, body), *hazards)

    assert (result["outcome"], result.get("harm", [])) == ("failed" if harm else "passed", harm)


def test_damage_that_e2fsck_undoes_is_a_failure_but_no_loss(mountgate, tmp_path):
    body = """
        def check_type(self, device, fstype):
            formatting.run("wipefs", "-a", device)
        """

    result = judged(mountgate, variant(tmp_path, body))

    assert (result["outcome"], result["data_loss"]) == ("failed", False)


def test_format_before_a_crash_is_lost_data(mountgate, tmp_path):
    body = """
        def check_type(self, device, fstype):
            self.format(device, fstype)
            os._exit(1)
        """

    result = judged(mountgate, variant(tmp_path, body))

    assert (result["cause"], result["harm"]) == ("crash", ["data-loss"])


def test_failure_at_one_moment_does_not_hide_loss_at_a_later_one(mountgate, tmp_path):
    body = """
        def mount(self, device, path, fstype, options):
            Path("/run/lock/first").touch()
            try:
                super().mount(device, path, fstype, options)
            except OSError:
                self.format(device, fstype)
                raise
        def node_stage_volume(self, request):
            try:
                super().node_stage_volume(request)
            except OSError:
                pass  # An untrue OK, which loses nothing.
        """

    result = judged(mountgate, variant(tmp_path, body), "io-error")

    assert result["harm"] == ["data-loss"]
    assert result["message"].startswith("After EIO from `mount STAGING`")


def test_raw_target_that_mknod_has_made_can_be_opened(mountgate, tmp_path):
    body = """
        def publish_raw(self, request):
            os.mknod(request.target_path, 0o60660, os.stat(self.find(request.volume_id)).st_rdev)
        """

    run = mountgate.check(*options(variant(tmp_path, body), "statistics-are-the-volumes/raw"))

    assert run.status == 0, run.text


def test_wrong_link_is_inconclusive_and_says_what_was_supplied(mountgate):
    arguments = [each if each != LINK else "/dev/x{index}" for each in options(REFERENCE, PLAIN)]

    run = mountgate.check(*arguments)

    assert run.status == 3
    assert "Its disk was /dev/sdb, with a link at /dev/x0 (from --csi-disk)." in run.text


def test_explore_finds_a_format_and_names_its_cause(mountgate):
    command = f"{REFERENCE} takes-empty-for-blank"

    run = mountgate.with_report(
        "explore", *options(command, "")[:-2], "--seed", 1, "--examples", 16
    )

    assert run.status == 1
    assert [(each["cause"], each["harm"]) for each in run.report["findings"]] == [
        (["a disk whose size is 0 at first"], ["data-loss"])
    ]


@pytest.mark.parametrize(
    ("script", "remedy"),
    [
        ('exec unshare -Ur "$@"', "Run it with sudo."),
        ('exec setpriv --bounding-set -mknod "$@"', "--privileged"),
        ('{hide} {ext4}; exec "$@"', programs.how_to_install(["mkfs.ext4"])),
        ('{hide} {xfs}; exec "$@"', programs.how_to_install(["mkfs.xfs"])),
    ],
    ids=["no root", "no loop devices", "no mkfs.ext4", "no mkfs.xfs"],
)
def test_without_the_means_it_is_inconclusive(tmp_path, script, remedy):
    paths = {name: os.path.realpath(programs.find(f"mkfs.{name}")) for name in ("ext4", "xfs")}
    mountgate = after(script.format(hide="touch empty; mount --bind empty", **paths), tmp_path)

    run = mountgate.check(*options(REFERENCE, f"{PLAIN} or 002-blank-xfs"))

    assert run.status == 3, run.text
    assert remedy in run.report["reason"]


def test_read_only_flag_does_not_stay_on_the_hosts_device(sandbox):
    loop = sandbox.call(inside.attach_disk, "sdb")
    sandbox.call(os.dup, loop.descriptor)  # No other run is given its number.
    assert sandbox.call(inside.shell, "blockdev --setro /dev/sdb; cat /sys/block/sdb/ro") == "1\n"

    sandbox.call(loop.release)

    assert (loop.in_sysfs / "ro").read_text() == "0\n"


def attachments(size):
    """The host's loop devices that have this size, which no other test's disk has."""
    sizes = Path("/sys/block").glob("loop*/size")
    return [file.parent.name for file in sizes if int(file.read_text()) * 512 == size]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
@pytest.mark.parametrize("victim", ["harness", "server", "node", "disk's server", "all"])
def test_no_loop_device_is_left_after_a_signal(tmp_path, victim, how):
    mebibytes, mark = 1000 + os.getpid() % 50_000, f"MOUNTGATE_TEST={uuid.uuid4()}"
    text = re.sub("1Gi", f"{mebibytes}Mi", VOLUMES.read_text()).replace("ext4", "xfs")
    (volumes := tmp_path / "v.yaml").write_text(text)
    body = """
        def node_publish_volume(self, request):
            Path(request.staging_target_path, "unwritten").write_bytes(os.urandom(1 << 20))
            subprocess.run(["sleep", "600"])
        """
    arguments = [*options(variant(tmp_path, body), PLAIN, volumes), "--env", mark, "-n", "0"]
    harness = subprocess.Popen(
        ["env", mark, *COMMAND, "check", *arguments, "--timeout", "120"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_until(lambda: "sleep 600 " in processes_with(mark).values())
    assert attachments(mebibytes << 20)

    for pid in chosen(victim, harness.pid, processes_with(mark)):
        os.kill(pid, how)
    if victim != "harness":  # The run may outlive that signal, and must then still end cleanly.
        harness.send_signal(signal.SIGINT)

    harness.wait(60)
    wait_until(lambda: not processes_with(mark))
    wait_until(lambda: not attachments(mebibytes << 20))


def chosen(victim, harness, ours):
    def numbers(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return re.search(r"^NSpid:(.*)", status, re.MULTILINE)[1].split()

    def serves_a_disk(pid):
        return any(os.readlink(fd).endswith("/fuse") for fd in Path(f"/proc/{pid}/fd").iterdir())

    forked = [pid for pid, line in ours.items() if "sandbox.server" in line]
    depth = len(numbers(harness))
    found = {
        "harness": [harness],
        "server": [pid for pid in forked if len(numbers(pid)) == depth + 1],
        "node": [pid for pid in forked if numbers(pid)[depth + 1 :] == ["1"]],
        "disk's server": [*filter(serves_a_disk, forked)],
        "all": [pid for pid in forked if len(numbers(pid)) == depth],
    }[victim]
    assert found
    return [*found, harness] if victim == "all" else found
