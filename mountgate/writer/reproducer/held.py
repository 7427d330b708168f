"""The Python with which a script holds a writer at each step, to look, kill or fail a call."""

import errno
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from mountgate.node.stepping.calls import by_number

INTERRUPTED = 200
"""Its exit status if it has reached the step that it was to break."""

_SECCOMP = {"x86_64": 317, "aarch64": 277}
_VERBS = {
    *("create", "write", "truncate", "fallocate", "fsync", "mkdir", "rmdir", "unlink", "rename"),
    *("link", "symlink", "chmod", "chown"),
}
_RARE = {"ioctl", "open_by_handle_at", "openat2", "splice", "sync_file_range", "syncfs"}


def source(look: Sequence[str], fault: str, *, only_at_steps: bool) -> str:
    """Return it as one word of shell. `look` has the lines that define `look()`."""
    machine = os.uname().machine
    calls = {
        number: call
        for number, call in by_number(machine).items()
        if call.verb in _VERBS and call.places and call.name not in _RARE
    }
    arguments = {
        number: "".join(str(at) for place in call.places for at in place if at is not None)
        for number, call in calls.items()
    }
    opens = {number: call.when.position for number, call in calls.items() if call.when}
    deed = "os.killpg(os.getpgid(pid), 9)"
    if fault not in ("", "kill"):
        deed = f"error = {getattr(errno, fault)}  # {fault}"
    parts = {
        "CALLS": repr(arguments).replace("'", '"').replace(" ", ""),
        "MACHINE": machine,
        "SECCOMP": str(_SECCOMP[machine]),
        "OPENS": repr(opens),
        "WHEN": "is_step" if only_at_steps else "changes",
        "FAULT": deed,
        "LOOK": "\n".join(look or ["def look(): pass"]),
    }
    text = Path(__file__).with_name("stepper.txt").read_text().rstrip()
    for name, part in parts.items():
        text = text.replace(f"@{name}@", part)
    return shlex.quote(text)
