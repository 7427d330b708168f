"""Run a user's command from inside a node."""

import contextlib
import os
from collections.abc import Mapping

from mountgate.errors import Crash
from mountgate.node.sandbox.process import IGNORED_BY_PYTHON, Command
from mountgate.node.supervision import child


def run(command: Command, stdin: bytes = b"", variables: Mapping[str, str] = {}) -> int:
    """The command's exit status. Its output joins the driver's log."""
    # Not `subprocess`, which imports `threading`, and so would slow every fork in the node.
    theirs, ours = os.pipe()
    with contextlib.suppress(BrokenPipeError), open(ours, "wb") as pipe:
        with open(theirs, "rb"), contextlib.chdir(command.directory):
            pid = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", command.line],
                {**command.environment, **variables},
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs, 0), (os.POSIX_SPAWN_DUP2, 2, 1)],
                setsigdef=IGNORED_BY_PYTHON,
            )
        pipe.write(stdin)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if child.fatal_signal(status):
        raise Crash(f"{describe_failure(command, status)}.")
    return status


def describe_failure(command: Command, status: int) -> str:
    return f"`{command.line}` {child.describe_exit(status)}"
