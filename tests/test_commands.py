"""shell, list, doctor and selfcheck."""

import os
import pty
import select
import subprocess

import pytest

from mountgate.verdict.results import Result
from mountgate.verdict.selfcheck import is_catch
from tests.commandline import COMMAND

NESTED = "nested/inner-volume-survives-syncs"


def test_shell_stops_at_the_failure_and_enters_the_container(mountgate):
    typed = (
        "ls /var/lib/kubelet\nenter -c 'echo in container: $(ls /secrets) $(cat /secrets/secret)'\n"
    )
    run = mountgate("shell", NESTED, "--sut", "kubelet-1.9", input=typed)

    assert "/secrets/more/secret is missing" in run.stdout
    assert "pods\nin container: secret outer\n" in run.stdout
    assert run.status == 0


def test_shell_on_a_terminal_has_job_control():
    ours, theirs = pty.openpty()
    shell = subprocess.Popen(
        [*COMMAND, "shell", NESTED], stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    screen = b""
    for prompt, typed in [
        (b"node# ", b"enter-main\n"),
        (b"main# ", b"cat /secrets/more/secret -\n"),
        (b"inner", b"\x03"),
        (b"main# ", b"exit\n"),
        (b"node# ", b"exit\n"),
    ]:
        seen = len(screen)
        while prompt not in screen[seen:]:
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 4096)
        os.write(ours, typed)

    assert shell.wait(60) == 0
    assert b"no job control" not in screen
    os.close(ours)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nested/inner-volume-survives-sync"], f"Did you mean {NESTED}/"),
        ([NESTED, "--sut", "oc-3.10"], "does not apply to oc-3.10 (model)"),
    ],
)
def test_shell_explains_a_wrong_scenario(mountgate, arguments, cause):
    run = mountgate("shell", *arguments)

    assert run.status == 2
    assert cause in run.stderr


def test_list_prints_the_catalogue(mountgate):
    ids = [line.split()[0] for line in mountgate("list").stdout.splitlines()]

    assert len(set(ids)) == len(ids) >= 150
    assert mountgate("list", "-k", f"{NESTED}/busy").stdout.split()[:3] == [
        f"{NESTED}/busy",
        "writer",
        "core",
    ]


def test_doctor_reports_on_this_machine(mountgate):
    run = mountgate("doctor")

    assert run.status == 0
    assert "yes  check, reproduce" in run.stdout


def test_selfcheck_reports_each_pair(mountgate):
    run = mountgate.with_report("selfcheck", "-k", "modes-are-exact/secret")

    assert run.status == 0
    caught = {pair["flaw"] for pair in run.report["pairs"] if pair["caught"]}
    assert caught == {"ignores-default-mode", "ignores-item-mode", "applies-umask"}


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [("failed", "crash"), ("failed", "timeout"), ("error", None), ("passed", None)],
)
def test_only_a_failed_assertion_is_a_catch(outcome, cause):
    assert not is_catch(
        Result(id="a/b", profile="writer", level="core", outcome=outcome, cause=cause)
    )
