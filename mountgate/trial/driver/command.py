"""Run a user's command from inside a node."""

import subprocess
from collections.abc import Mapping

from mountgate.errors import Crash
from mountgate.node.sandbox.process import Command
from mountgate.node.supervision import child

NOT_RUNNABLE = child.NOT_RUNNABLE


def run(command: Command, stdin: bytes = b"", variables: Mapping[str, str] = {}) -> int:
    """The command's exit status. Its output joins the driver's log."""
    status = subprocess.run(
        ["sh", "-c", command.line],
        executable="/bin/sh",
        cwd=command.directory,
        env={**command.environment, **variables},
        input=stdin,
        stdout=2,
    ).returncode
    if child.fatal_signal(status):
        raise Crash(f"{describe_failure(command, status)}.")
    return status


def describe_failure(command: Command, status: int) -> str:
    return f"`{command.line}` {child.describe_exit(status)}"
