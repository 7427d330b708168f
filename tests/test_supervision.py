"""Waiting for a child, describing its exit, ending it, and reading what it prints."""

import contextlib
import os
import signal
import subprocess

import pytest

from mountgate.commands.matrix import supervisor
from mountgate.commands.matrix.supervisor import GuestLimits
from mountgate.errors import SetupError
from mountgate.node.secrets.needles import Needles
from mountgate.node.supervision import child
from mountgate.node.supervision.followed_output import FollowedOutput


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (7, "exited with status 7"),
        (127, "exited with status 127 (a program was not found)"),
        (-9, "was killed by signal 9 (Killed)"),
        (137, "was killed by signal 9 (Killed)"),
        (255, "exited with status 255"),
    ],
)
def test_exit_is_described(status, words):
    assert child.describe_exit(status) == words


def test_condition_is_tried_even_after_the_deadline():
    assert child.wait_for(lambda: "there", -1) == "there"
    assert child.wait_for(lambda: False, 0.01) is None


@pytest.mark.parametrize(
    ("trap", "grace", "status"), [("exit 5", 60, 5), ("", 0.05, -signal.SIGKILL)]
)
def test_child_is_killed_only_if_it_outlasts_its_grace(trap, grace, status):
    script = f"trap '{trap}' TERM; echo ready; read _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script], **pipes) as process:
        process.stdout.readline()

        child.end(process.send_signal, lambda: process.poll() is not None, signal.SIGTERM, grace)

        assert process.returncode == status


def test_secret_is_seen_though_the_other_stream_interrupts_it():
    with contextlib.closing(FollowedOutput()) as output:
        output.look_for(Needles([b"k7Qz-9fXw"]))
        stdout, stderr = output.descriptors
        for descriptor, text in ((stdout, b"k7Qz"), (stderr, b" noise "), (stdout, b"-9fXw")):
            os.write(descriptor, text)
            output.text()

        assert (output.text(), output.secrets_seen()) == ("k7Qz noise -9fXw", {b"k7Qz-9fXw"})


def test_guests_lines_come_without_its_heartbeat(tmp_path):
    command = ["printf", r"mountgate:alive\r\nresult\r\n"]

    assert supervisor.run(command, tmp_path / "log", GuestLimits()) == [b"result"]


@pytest.mark.parametrize(
    ("script", "limits", "cause"),
    [
        ("exit 1", {}, "did not boot"),
        ("exec sleep 600", {"boot": 0.1}, "did not boot"),
        ("exec sleep 600", {"total": 0.1}, "did not boot"),
        ("echo up; exec sleep 600", {"silence": 0.1}, "has printed nothing"),
        ("while echo up; do sleep 0.1; done", {"total": 2}, "did not finish"),
    ],
)
def test_guest_that_hangs_is_ended(tmp_path, script, limits, cause):
    command = ["sh", "-c", f"echo $$ >&2; {script}"]

    with pytest.raises(SetupError, match=cause):
        supervisor.run(command, tmp_path / "log", GuestLimits(**limits))

    assert not os.path.exists(f"/proc/{int((tmp_path / 'log').read_text())}")
