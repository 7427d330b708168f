"""The files that users write and name, and those that a run makes for itself."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest

from mountgate import storage
from mountgate.commands.matrix import rows
from mountgate.errors import UsageError
from tests.commandline import COMMAND, CONTROL, TOP, wait_until

MANIFEST = TOP / "examples" / "manifests" / "hidden-key.yaml"
REPORT = TOP / "tests" / "released" / "277d25a" / "report.json"
ARGUMENTS = {
    "check": ["-k", CONTROL],
    "replay": [MANIFEST],
    "compare": [REPORT],
    "explore": ["--profile", "teardown", "--examples", 1],
}
STARTS = {"--json": "{", "--sarif": "{", "--junit": "<", "--html": "<", "--markdown": "|"}


@pytest.mark.parametrize("command", ARGUMENTS)
def test_every_report_named_dash_has_standard_output_to_itself(mountgate, tmp_path, command):
    flags = re.findall(r"^  (--[a-z]+) FILE +write", mountgate(command, "-h").stdout, re.MULTILINE)
    assert flags

    for flag in flags:
        run = mountgate(command, *ARGUMENTS[command], flag, "-")

        assert run.stdout[0] == STARTS[flag], run.text
        assert run.stderr.splitlines()[-1] not in run.stdout.splitlines()
        assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    "arguments",
    [
        ["replay", MANIFEST, "--json", "-", "--sarif", "-"],
        ["replay", MANIFEST, "--baseline", "-", "--update-baseline"],
        ["check", "-k", CONTROL, "--baseline", "-", "--update-baseline"],
        ["explore", "--examples", 1, "--save", "-"],
    ],
)
def test_dash_that_cannot_be_standard_output_is_refused(mountgate, tmp_path, arguments):
    run = mountgate(*arguments)

    assert (run.status, "be standard output" in run.stderr) == (2, True)
    assert not [*tmp_path.iterdir()]


def test_report_reaches_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        storage.save(f"/dev/fd/{theirs.fileno()}", "report")

        assert ours.recv(100) == b"report"


@pytest.mark.parametrize("command", ["check", "replay", "compare"])
def test_syntax_error_has_its_line_and_column(mountgate, tmp_path, command):
    (tmp_path / "b.json").write_text('{\n  "format": 1\n  "failures": {}\n}')
    flag = [] if command == "compare" else ["--baseline"]

    run = mountgate(command, *ARGUMENTS[command], *flag, "b.json")

    assert (run.status, "at line 3, column 3." in run.stderr) == (2, True), run.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_replay_baseline_may_have_nulls_and_come_from_windows(mountgate, tmp_path, encoding):
    mountgate("replay", MANIFEST, "--baseline", "b.json", "--update-baseline")
    stored = json.loads((tmp_path / "b.json").read_text())
    stored["findings"][0] |= {"reason": None, "namespace": None}
    (tmp_path / "b.json").write_text(json.dumps(stored), encoding)

    run = mountgate("replay", MANIFEST, "--baseline", "b.json", "--fail-on-warning")

    assert (run.status, "1 accepted" in run.stdout) == (0, True), run.text


@pytest.mark.parametrize(
    ("content", "said"),
    [(b'{\n"reason": "caf\xe9"}', "line 2 is not in UTF-8"), (b'"\\ud800"', "surrogates")],
)
def test_what_is_no_text_is_refused(tmp_path, content, said):
    (tmp_path / "b.json").write_bytes(content)

    with pytest.raises(UsageError, match=said):
        storage.load(str(tmp_path / "b.json"), "baseline")


def matrix(tmp_path, text):
    (tmp_path / "m.yaml").write_text(f"format: 1\nrows:\n  first: {{runner: vagrant}}\n{text}")
    return rows.load(str(tmp_path / "m.yaml"))


def test_empty_field_of_a_matrix_has_its_default(tmp_path):
    loaded = matrix(tmp_path, "  second:\n    runner: vagrant\n    sysctl:\n    kubelet:\n")

    assert loaded["second"] == loaded["first"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("  second: {runner: qemu, linux: 6.10}", "`$.rows['second'].linux`"),
        ("  second:", "`$.rows['second']`"),
        ("\tsecond: {}", "at line 4, column 1."),
    ],
)
def test_fault_in_a_matrix_is_located(tmp_path, text, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        matrix(tmp_path, text)


def test_run_with_workers_leaves_no_temporary_file(mountgate, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    options = ["-k", "root-without-pods-stays", "-n", 2]

    run = mountgate("check", *options, env=os.environ | {"TMPDIR": str(temporary)})

    assert (run.status, [*temporary.iterdir()]) == (0, [])


def test_report_that_cannot_be_written_costs_no_other(tmp_path):
    first, last = tmp_path / "first", tmp_path / "last"

    with pytest.raises(UsageError, match="No space left"):
        storage.save_all(
            (str(first), lambda: "1"), ("/dev/full", lambda: "2"), (str(last), lambda: "3")
        )

    assert (first.read_text(), last.read_text()) == ("1", "3")


def test_next_run_removes_what_a_killed_one_has_left(mountgate, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    arguments = ["check", "-k", "root-without-pods-stays", "-n", "2"]
    with subprocess.Popen([*COMMAND, *arguments], env=environment, start_new_session=True) as run:
        wait_until(lambda: any(path.is_dir() for path in temporary.iterdir()))
        os.killpg(run.pid, signal.SIGKILL)
    assert [*temporary.iterdir()]

    assert mountgate(*arguments, env=environment).status == 0
    assert not [*temporary.iterdir()]
