"""Pick the lines that matter from what a teardown has printed."""

import re
from collections.abc import Sequence

from mountgate.trial.machine import Machine

_TRACE = re.compile(r"\++ ")
_LAST_LINES = 3
_MOST_CHARACTERS = 16 * 1024


def of_teardown(machine: Machine, root: Sequence[str]) -> str:
    """Put the logs first, and last what the command said about the root.

    An uninstaller goes on to delete network links and files, and under `set -x` it prints every
    step, so the very end of its output is seldom about mounts.
    """
    lines = machine.printed().splitlines()
    said = [line for line in lines if not _TRACE.match(line)]
    about_root = [line for line in lines if any(path in line for path in root)]
    telling = [line for line in about_root if not _TRACE.match(line)] or about_root
    logs = machine.logs()
    parts = [*logs, "--- its output", *said] if logs and lines else [*logs, *said]
    if telling and telling[-1] not in said[-_LAST_LINES:]:
        parts += ["--- its last lines about the kubelet root", *telling[-_LAST_LINES:]]
    elif lines and not said:
        parts += lines[-_LAST_LINES:]
    return "\n".join(parts)[-_MOST_CHARACTERS:]
