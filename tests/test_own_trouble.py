"""Exit 1 means "rejected" and nothing else."""

import os
import signal
import subprocess
import uuid

import pytest

from mountgate.commands import main
from tests.commandline import (
    COMMAND,
    CONTROL,
    TOP,
    Mountgate,
    cgroups_of,
    processes_with,
    wait_until,
)

COMMANDS = [
    ["check", "-k", CONTROL],
    ["check", "-k", CONTROL, "--sut", "oc-3.10", "--json", "-"],
    ["list"],
    ["doctor"],
    ["reproduce"],
    ["selfcheck", "-k", CONTROL],
    ["replay", TOP / "examples/manifests/missing-key.yaml"],
    ["compare", TOP / "tests/released/277d25a/report.json"],
]


def within(tmp_path, script):
    return Mountgate(tmp_path, ("sh", "-c", script, "sh", *COMMAND))


@pytest.mark.parametrize("arguments", COMMANDS)
def test_full_standard_output(tmp_path, arguments):
    run = within(tmp_path, 'exec "$@" >/dev/full')(*arguments)

    assert run.status in (2, 3)
    assert run.stderr.count("No space left on device") == 1


def test_full_standard_output_costs_no_report(tmp_path):
    run = within(tmp_path, 'exec "$@" >/dev/full 2>&1').check("-k", CONTROL)

    assert (run.status, run.report["verdict"]) == (3, "accepted")


@pytest.mark.parametrize("arguments", [COMMANDS[0], COMMANDS[2]])
def test_reader_that_has_gone(tmp_path, arguments):
    reader, writer = os.pipe()
    os.close(reader)

    assert subprocess.run([*COMMAND, *arguments], stdout=writer, cwd=tmp_path).returncode == 141
    os.close(writer)


@pytest.mark.parametrize("arguments", COMMANDS)
def test_working_directory_that_is_gone(tmp_path, arguments):
    run = within(tmp_path, 'mkdir gone && cd gone && rmdir ../gone && exec "$@"')(*arguments)

    assert (run.status, len(run.stderr.splitlines())) == (2, 1)
    assert "working directory is gone" in run.stderr


@pytest.mark.parametrize("limit", [8, 12, 16, 20])
def test_too_few_descriptors_blame_nobody(tmp_path, limit):
    run = within(tmp_path, f'ulimit -n {limit}; exec "$@"')(
        "check", "-k", "keys-are-never-missing/secret"
    )

    assert run.status in (0, 3), run.text


def test_terminal_that_takes_only_ascii(mountgate):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}

    assert (
        mountgate("check", "--teardown-cmd", "echo ž", "-k", CONTROL, env=environment).status == 1
    )


def test_bug_of_our_own(monkeypatch, capsys):
    monkeypatch.setattr("mountgate.commands.list.main", lambda _: {}["key"])

    assert main.main(["list"]) == 3
    assert "internal error: KeyError" in capsys.readouterr().err


@pytest.mark.parametrize("workers", ["0", "2"])
def test_more_ctrl_c_during_clean_up_leaves_nothing(tmp_path, workers):
    mark = f"MOUNTGATE_TEST={uuid.uuid4()}"
    greeting = '{"protocol": 1, "name": "slow", "profiles": ["writer"]}'
    driver = f"read l; echo '{greeting}'; read l && sleep 600"
    options = ["--driver", driver, "--env", mark, "-n", workers, "--json", "report.json"]
    harness = subprocess.Popen(
        ["env", mark, *COMMAND, "check", *options],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_until(lambda: "sleep 600 " in processes_with(mark).values())
    ours = processes_with(mark)

    wait_until(lambda: os.killpg(harness.pid, signal.SIGINT) or harness.poll() is not None)

    assert (harness.returncode, harness.communicate()[1]) == (130, b"mountgate: interrupted.\n")
    wait_until(lambda: not processes_with(mark))
    assert not list(tmp_path.iterdir())
    assert not cgroups_of(ours)
