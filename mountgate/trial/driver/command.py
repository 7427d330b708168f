"""Run a user's command from inside a node."""

import signal
import subprocess
from collections.abc import Mapping

from mountgate.errors import Crash
from mountgate.node.kernel.forks import describe_exit
from mountgate.node.sandbox.process import Command

NOT_RUNNABLE = {126: "it is not executable", 127: "a program was not found"}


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
    # A shell reports a child's death by signal N as 128 + N.
    if 128 < status < 128 + signal.NSIG:
        status = 128 - status
    if status < 0:
        raise Crash(f"`{command.line}` {describe_exit(status)}.")
    return status


def describe_failure(command: Command, status: int) -> str:
    reason = f": {NOT_RUNNABLE[status]}" if status in NOT_RUNNABLE else ""
    return f"`{command.line}` {describe_exit(status)}{reason}"
