import os
import shutil
from pathlib import Path

import pytest

from tests import test_replay_images
from tests.commandline import EVERY_TENTH_ROW, FEW_CSI, ONE_VOLUME_KIND, TEARDOWN, TOP
from tests.test_node_files import assert_written_and_found
from tests.test_replay import EXPECTED
from tests.test_writers import row

pytestmark = pytest.mark.rootless

ONE_SECRET = "leaks/replaced-secret-is-gone/secret"
SPAN = f"{EVERY_TENTH_ROW} and {ONE_VOLUME_KIND} and {FEW_CSI}"


@pytest.fixture(autouse=True)
def _unprivileged():
    assert os.geteuid() != 0, "this environment is for a user other than root"


def test_reference_passes(mountgate):
    run = mountgate.check("--level", "strict", "-n", 2, "-k", SPAN, "--allow-skips")

    assert run.status == 0, run.text


def test_reproduce(mountgate):
    assert mountgate("reproduce").status == 0


def test_every_flaw_is_still_caught(mountgate):
    run = mountgate("selfcheck", "-n", 2, "-k", SPAN)

    assert run.status == 0, run.text


def test_teardown_command_cannot_touch_the_users_files(mountgate, tmp_path):
    (tmp_path / "canary").write_text("canary")
    options = ["-k", f"{EVERY_TENTH_ROW} and not thousand", "-n", 2, "--level", "strict"]
    run = mountgate.check("--teardown-cmd", f"rm -f canary; {TEARDOWN}", *options)

    assert (run.status, run.ids("failed", "error")) == (3, set()), run.text
    assert "Run it with sudo" in run.report["reason"]
    assert any(each.startswith("Without root") for each in run.report["narrowed"])
    assert (tmp_path / "canary").read_text() == "canary"


@pytest.mark.parametrize("wrapper", [(), ("unshare", "-Ur")])
def test_writes_succeed_and_are_found(tmp_path, wrapper):
    existing = ["/etc/passwd", "/etc/shadow", "/var/log/lastlog"]

    assert_written_and_found(tmp_path, existing, *wrapper)


def test_writer_that_logs_its_input_has_leaked(mountgate):
    run = mountgate.check("--writer-cmd", "tee -a /var/log/w.log >/dev/null", "-k", ONE_SECRET)

    assert run.results[ONE_SECRET]["harm"] == ["secret-leak"]
    assert "/var/log/w.log" in run.stdout


def test_highest_fs_group_is_tried(mountgate):
    selection = row("high-group")

    assert selection in mountgate.check("--level", "strict", "-k", selection).ids("passed")


def test_without_subordinate_ids_those_scenarios_are_skipped(mountgate, tmp_path):
    (tmp_path / "newuidmap").symlink_to(shutil.which("false"))
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    selection = ["-k", "fs-group-grants or touch-in-secret"]

    run = mountgate.check(*selection, env=environment)

    assert (run.status, run.ids("passed")) == (3, {"read-only/touch-in-secret-is-refused"})
    assert "/etc/subuid" in run.report["reason"]
    assert mountgate.check(*selection, "--allow-skips", env=environment).status == 0


@pytest.mark.parametrize("subordinate_ids", [True, False])
def test_replay_finds_the_same(mountgate, tmp_path, subordinate_ids):
    if not subordinate_ids:
        (tmp_path / "newuidmap").symlink_to(shutil.which("false"))
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    run = mountgate.with_report("replay", TOP / "examples/manifests", env=environment)

    found = [
        (Path(each["file"]).stem, each["kind"], each["path"]) for each in run.report["findings"]
    ]
    assert sorted(found) == sorted((name, *finding) for name, finding in EXPECTED.items())


def test_replay_finds_the_same_with_an_image(tmp_path):
    test_replay_images.replayed(tmp_path, test_replay_images.CASES)
