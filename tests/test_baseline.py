import json

import jsonschema
import pytest

from tests.commandline import schema

MOUNT = "too-much/root-without-pods-stays/mount"
PLAIN = "too-much/root-without-pods-stays/plain"
BOTH = ["-k", f"{MOUNT} or {PLAIN}", "--baseline", "known.json"]


@pytest.fixture
def known(tmp_path):
    return tmp_path / "known.json"


def test_listed_failure_is_expected(mountgate, known):
    known.write_text(json.dumps({"format": 1, "failures": {MOUNT: "kubeadm#1294"}}))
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
    assert json.loads(known.read_text())["failures"] == {MOUNT: "mine", "x/y": "not run"}


def test_update_creates_the_file_and_records_no_error(mountgate, known):
    assert (
        mountgate.check("--teardown-cmd", "no-such-program", *BOTH, "--update-baseline").status == 3
    )
    assert json.loads(known.read_text()) == {"format": 1, "failures": {}}

    assert mountgate.check("--sut", "kubeadm-1.12", *BOTH, "--update-baseline").status == 0
    jsonschema.validate(json.loads(known.read_text()), schema("baseline"))
    assert list(json.loads(known.read_text())["failures"]) == [MOUNT]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "is not a baseline"),
        ('{"format": 1, "failures": ["a"]}', "$.failures"),
        ('{"format": 1, "failure": {}}', "failure"),
        ('{"format": 2, "failures": {}}', "has format 2"),
    ],
)
def test_unreadable_baseline_is_refused_and_kept(mountgate, known, content, cause):
    known.write_text(content)
    run = mountgate("check", *BOTH, "--update-baseline")

    assert (run.status, known.read_text()) == (2, content)
    assert cause in run.stderr
