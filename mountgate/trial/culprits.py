"""Name the process and the system call that did what a failure complains of."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mountgate.errors import SetupError, SubjectFailure, Violation
from mountgate.node.stepping.client import Stepping
from mountgate.node.stepping.lineage import Program
from mountgate.node.stepping.witness import Act
from mountgate.trial import script_lines
from mountgate.trial.machine import Machine

UNWATCHED = "not known, since the program could not be paused at its system calls"
NO_CALL = "no single system call was seen to do this"

_LONGEST_COMMAND = 200
_DID = {
    "unlink": "deleted {0}",
    "rmdir": "deleted {0}",
    "rename": "renamed {0} to {1}",
    "link": "linked {0} as {1}",
    "create": "created or emptied {0}",
    "mkdir": "created {0}",
    "symlink": "created {0}",
    "truncate": "truncated {0}",
    "write": "wrote to {0}",
    "discard": "discarded the blocks of {0}",
    "chmod": "changed the mode of {0}",
    "chown": "changed the owner of {0}",
    "touch": "changed the times of {0}",
    "mount": "mounted or remounted {0}",
    "remount": "remounted {0}",
    "umount": "unmounted {0}",
    "signal": "sent it a signal",
}


def named(watched: Sequence[tuple[Machine, Stepping]], failure: Exception) -> list[str]:
    """Return the lines of a report that name the culprit, or say why there is none."""
    if not isinstance(failure, Violation):
        return []
    if not watched:
        return [UNWATCHED]
    for machine, stepping in reversed(watched):
        with contextlib.suppress(SetupError, SubjectFailure):  # The subject has killed it.
            if lines := _named_by(stepping, machine, failure):
                return lines
    return [NO_CALL] if failure.harm else []


def _named_by(stepping: Stepping, machine: Machine, failure: Violation) -> list[str]:
    lines = []
    if act := stepping.culprit(failure.victims, machine.driver.process.sieve.needles):
        lines += [_deed(act), *_origin(act)]
    if path := failure.still_mounted:
        lines += _why_still_mounted(path, stepping.attempts_to_unmount(path))
    return lines


def _why_still_mounted(path: str, attempts: Sequence[Act]) -> list[str]:
    if not attempts:
        return [f"nothing tried to unmount {path}"]
    act = attempts[-1]
    if not any(path in aliases for aliases in act.aliases):
        outcome = f"nothing tried to unmount {path}, but {act.call}(2) failed on {act.paths[0]}"
    elif act.has_effect:
        outcome = f"{act.call}(2) unmounted {act.paths[0]}, but another mount was on that path"
    else:
        outcome = f"{act.call}(2) failed to unmount {act.paths[0]}"
    return [outcome, *_origin(act)]


def _deed(act: Act) -> str:
    if act.is_printed:
        return f"{act.call}(2) printed it"
    did = _DID.get(act.verb, "changed {0}").format(*act.paths)
    return f"{act.call}(2){' with MNT_FORCE' if act.is_forced else ''} {did}"


def _command(program: Program) -> str:
    line = shlex.join(program.arguments)
    return f"`{line[:_LONGEST_COMMAND]}{'…' if line[_LONGEST_COMMAND:] else ''}`"


def _origin(act: Act) -> Iterator[str]:
    if not act.lineage:
        yield "  in mountgate's built-in node agent, plugin or teardown"
        return
    yield f"  in {_command(act.lineage[0])}"
    for child, parent in pairwise(act.lineage):
        # The shell that only starts the user's command line would say the same again.
        if parent is act.lineage[-1] and parent.arguments[:2] == ("sh", "-c") and child.script:
            continue
        # A script's own arguments start with its interpreter, which its caller need not name.
        forms = (child.arguments, child.arguments[1:]) if child.script else (child.arguments,)
        text = parent.script.text if parent.script else ""
        lines = next(filter(None, (script_lines.starting(text, form) for form in forms)), [])
        yield f"  started by {_command(parent)}"
        for index, (number, line) in enumerate(lines):
            assert parent.script
            place = f"{'or at' if index else 'at'} {parent.script.path}:{number}"
            yield f"  {place}: {line[:_LONGEST_COMMAND]}"
