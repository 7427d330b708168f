import json

import jsonschema
import pytest

from tests.commandline import TEARDOWN, schema

MOUNT = "too-much/root-without-pods-stays/mount"
PLAIN = "too-much/root-without-pods-stays/plain"
BOTH = ["-k", f"{MOUNT} or {PLAIN}", "--baseline", "known.json"]


@pytest.fixture
def known(tmp_path):
    return tmp_path / "known.json"


def test_listed_failure_is_expected(mountgate, known):
    entry = {"reason": None, "harm": ["bystander"]}
    known.write_text(json.dumps({"format": 2, "failures": {MOUNT: entry}}))
    run = mountgate.check("--sut", "kubeadm-1.12", *BOTH)

    assert (run.status, run.ids("expected-failure")) == (0, {MOUNT})


def test_stale_entry_rejects(mountgate, known):
    known.write_text(json.dumps({"format": 1, "failures": {MOUNT: "kubeadm#1294"}}))
    run = mountgate.check(*BOTH)

    assert (run.status, run.ids("unexpected-pass")) == (1, {MOUNT})


def test_update_touches_only_what_ran_and_keeps_reasons(mountgate, known):
    known.write_text(
        json.dumps({"format": 1, "failures": {MOUNT: "mine", PLAIN: "fixed", "x/y": "not run"}})
    )
    run = mountgate.check("--sut", "kubeadm-1.12", *BOTH, "--update-baseline")

    assert run.status == 0
    assert json.loads(known.read_text())["failures"] == {
        MOUNT: {"reason": "mine", "cause": "assertion", "harm": ["bystander"]},
        "x/y": {"reason": "not run", "cause": "unrecorded", "harm": []},
    }
    assert "lists x/y, but there is no such scenario" in run.stdout


def test_update_creates_the_file_and_records_no_error(mountgate, known):
    assert (
        mountgate.check("--teardown-cmd", "no-such-program", *BOTH, "--update-baseline").status == 3
    )
    assert json.loads(known.read_text()) == {"format": 2, "failures": {}}

    assert mountgate.check("--sut", "kubeadm-1.12", *BOTH, "--update-baseline").status == 0
    jsonschema.validate(json.loads(known.read_text()), schema("baseline"))
    assert list(json.loads(known.read_text())["failures"]) == [MOUNT]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "is not a baseline"),
        ('{"format": 1, "failures": ["a"]}', "$.failures"),
        ('{"format": 1, "failure": {}}', "failure"),
        ('{"format": 2, "failures": {"a": {"reason": "", "harm": ["x"]}}}', "harm"),
        ('{"format": 3, "failures": {}}', "has format 3"),
    ],
)
def test_unreadable_baseline_is_refused_and_kept(mountgate, known, content, cause):
    known.write_text(content)
    run = mountgate("check", *BOTH, "--update-baseline")

    assert (run.status, known.read_text()) == (2, content)
    assert cause in run.stderr


IDLE = "data-loss/idle-volume-survives/other-disk-pods"
LEAVES_VOLUME = f"grep -q '~csi/' /proc/mounts || exec {TEARDOWN}"


def judged(mountgate, command, *more):
    return mountgate.check("--teardown-cmd", command, "-k", IDLE, "--baseline", "known.json", *more)


@pytest.mark.parametrize(
    ("worse", "named"),
    [
        ("rm $KUBELET_ROOT/pods/*/volumes/*csi/*/mount/rows.db", "data-loss"),
        ("umount /node-disks/scratch", "bystander"),
        ("kill -SEGV $$", "crash"),
    ],
)
def test_entry_excuses_nothing_worse(mountgate, worse, named):
    assert judged(mountgate, LEAVES_VOLUME, "--update-baseline").status == 0
    assert judged(mountgate, LEAVES_VOLUME).status == 0

    run = judged(mountgate, f"{LEAVES_VOLUME}; {worse}")

    assert (run.status, run.ids("failed")) == (1, {IDLE})
    assert f"but not with {named}" in run.stdout


def test_recorded_harm_does_not_hide_another_kind(mountgate):
    deletes = f"{LEAVES_VOLUME}; rm $KUBELET_ROOT/pods/*/volumes/*csi/*/mount/rows.db"
    assert judged(mountgate, deletes, "--update-baseline").status == 0
    assert judged(mountgate, LEAVES_VOLUME).status == 0

    assert judged(mountgate, f"{deletes}; umount /node-disks/scratch").status == 1


def test_format_1_excuses_harm_only_once_that_is_recorded(mountgate, known):
    known.write_text(json.dumps({"format": 1, "failures": {IDLE: "mine"}}))
    deletes = f"{LEAVES_VOLUME}; rm -rf $KUBELET_ROOT"
    assert judged(mountgate, f"{LEAVES_VOLUME}; kill -SEGV $$").status == 0

    run = judged(mountgate, deletes)
    assert run.status == 1
    assert "does not say how a scenario fails: --update-baseline adds that" in run.stdout

    assert judged(mountgate, deletes, "--update-baseline").status == 0
    assert json.loads(known.read_text())["failures"][IDLE]["reason"] == "mine"


def test_file_wins_over_a_shipped_baseline_of_its_name(mountgate, tmp_path):
    (tmp_path / "kubernetes-1.34.3").write_text(json.dumps({"format": 1, "failures": {PLAIN: ""}}))

    run = mountgate.check("-k", PLAIN, "--baseline", "kubernetes-1.34.3")

    assert run.ids("unexpected-pass") == {PLAIN}


def test_time_outs_in_a_row_can_be_recorded_and_excused(mountgate, known):
    hangs = ("--teardown-cmd", f"{LEAVES_VOLUME}; sleep 600", "--timeout", 2, "-n", 0)
    options = (*hangs, "-k", "data-loss/idle-volume-survives", "--baseline", "known.json")

    for more in (["--update-baseline"], []):
        run = mountgate.check(*options, *more)
        assert (run.status, len(run.ids("expected-failure"))) == (0, 4), run.text
