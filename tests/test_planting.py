"""Each hazard is really planted, and selfcheck notices one that is not."""

import os
import shutil

import pytest

from mountgate.csi.disks.hazards import DiskHazards
from mountgate.csi.shares.hazards import ShareHazards
from mountgate.run.profiles import TABLES
from mountgate.teardown.hazards import Hazards
from mountgate.verdict import selfcheck
from mountgate.verdict.results import Result
from mountgate.writer.hazards import Update
from tests.commandline import TEARDOWN, TOP, needs_root
from tests.test_hazards import first_row

PLANTING = ("volume.py", "apply(op.MakeReadOnly(self.path))", "pass")
PROOF = ("proof.py", "if not is_there:", "if False:")


def broken_copy(directory, *edits):
    """Return an environment in which mountgate's planting has these edits."""
    for name in ("mountgate", "scenarios", "fixtures", "baselines"):
        if (TOP / name).exists():
            shutil.copytree(TOP / name, directory / name)
    for name in ("conftest.py", "tox.ini"):
        shutil.copy(TOP / name, directory)
    for name, old, new in edits:
        path = directory / "mountgate" / "teardown" / "planting" / name
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
    return os.environ | {"PYTHONPATH": str(directory)}


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ([PLANTING], "The hazard read-only was not planted"),
        ([PLANTING, PROOF], "MISSED skips-read-only-mounts"),
    ],
    ids=["seen by the kernel", "seen by its flaw"],
)
def test_selfcheck_fails_for_a_hazard_that_plants_nothing(mountgate, tmp_path, edits, words):
    environment = broken_copy(tmp_path / "copy", *edits)

    run = mountgate("selfcheck", "-n", 0, "-k", "skips-read-only-mounts", env=environment)

    assert run.status == 1, run.text
    assert "UNPROVEN hazard read-only" in run.stdout
    assert words in run.stdout


@pytest.mark.parametrize("table", [Hazards, Update])
def test_no_two_hazards_share_a_flaw_or_a_phrase(table):
    hazards = table.hazards.values()

    assert len({each.flaw for each in hazards} - {""}) == len(hazards)
    assert len({each.phrase for each in hazards}) == len(hazards)


def trial(cause=(), outcome="failed", **fields):
    return Result(
        id="combined/node/001",
        profile="teardown",
        level="core",
        outcome=outcome,
        cause="assertion" if outcome == "failed" else None,
        flaw=Hazards.hazards["dead-fuse"].flaw,
        hazards=Hazards(cause).phrases,
        **fields,
    )


@pytest.mark.parametrize(
    ("pair", "verdict", "proven"),
    [
        (trial(["dead-fuse"]), "accepted", ["dead-fuse"]),
        (trial(["dead-fuse", "busy"]), "accepted", ["dead-fuse"]),
        (trial(["stat-fails"]), "rejected", []),
        (trial(outcome="passed"), "rejected", []),
        (trial(outcome="skipped", missing_facility="FUSE"), "accepted", []),
    ],
)
def test_hazard_is_proven_only_as_part_of_the_smallest_cause(pair, verdict, proven):
    check = selfcheck.judge([pair], TABLES)

    assert (check.verdict, check.proven_hazards) == (verdict, proven)


def test_whole_selfcheck_names_each_hazard_that_no_row_has_tried():
    pair = trial(["dead-fuse"])

    check = selfcheck.judge([pair], TABLES, every_flaw=[pair.flaw])

    assert check.verdict == "rejected"
    every = {*Hazards.hazards, *Update.hazards, *DiskHazards.hazards, *ShareHazards.hazards}
    assert {*check.unproven_hazards} == every - {"dead-fuse"}


def test_volume_from_the_disk_of_a_mounted_root_defeats_one_file_system(mountgate):
    row = first_row("tmpfs-root", "same-disk-neighbour")
    script = "rm -rf --one-file-system $KUBELET_ROOT/pods"

    assert mountgate.check("--teardown-cmd", script, "-k", row).results[row]["data_loss"]


@needs_root
def test_deleting_through_a_fuse_mount_loses_data(mountgate):
    row = first_row("live-fuse", without=["read-only", "subpath-file", "only-directories"])
    listing = "findmnt -ln -o TARGET -t fuse.s3fs | grep -v ^/node-disks/pv"
    script = f"{listing} | xargs -r -d '\\n' rm -rf; {TEARDOWN}"

    result = mountgate.check("--teardown-cmd", script, "-k", row).results[row]

    assert result["data_loss"]
    assert result["hazards"] == [Hazards.hazards["live-fuse"].phrase]


@needs_root
def test_look_at_a_hung_mount_may_be_given_up(mountgate):
    row = first_row("hung-fuse", "twice")
    script = f"""
        for path in $(grep fuse.s3fs /proc/mounts | cut -d' ' -f2); do
            timeout 0.2 stat $path && exit 1
        done
        {TEARDOWN}
    """

    run = mountgate.check("--teardown-cmd", script, "-k", row, "--level", "strict")

    assert run.status == 0, run.text
