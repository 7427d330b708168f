"""Print a fault that strikes in the middle of a call: with strace, or around a program."""

import re
from collections.abc import Iterator

from mountgate.csi import journal
from mountgate.csi.reproducer.words import Words
from mountgate.node.stepping.calls import CALLS
from mountgate.trial.reproducers import shell
from mountgate.trial.reproducers.script import NoReproducer

_ALSO = {"rmdir": ["unlinkat"]}
_NEWEST_CALL = 442
"""mount_setattr. An strace of 2021 knows no later one by its name."""
_DELAYS = {"kill": "delay_enter=600s", "hold": "delay_enter=3s"}


def occurrence(end: journal.StepsEnd) -> int:
    return end.steps.count(end.steps[-1])


def injection(end: journal.StepsEnd, words: Words) -> Iterator[str]:
    """Yield the lines that have strace hold a step, or make it fail."""
    assert end.fault
    if not (step := re.fullmatch(r"(?:[^/]*: )?(\w+) (?:/.* )?(/.*)", end.steps[-1])):
        raise NoReproducer("Its step has no path by which strace could know it.")
    verb, path = step.groups()
    known = [c for c in CALLS if c.verb == verb and c.places and c.x86_64 <= _NEWEST_CALL]
    names = [f"{'' if c.aarch64 else '?'}{c.name}" for c in known if c.name != "ioctl"]
    calls = shell.quoted(",".join(names + _ALSO.get(verb, [])))
    effect = _DELAYS.get(end.fault, f"error={end.fault}")
    outcome = {"kill": "is where it gets killed", "hold": "is held for 3 s"}
    nth = f"number {occurrence(end)} " if occurrence(end) > 1 else ""
    result = outcome.get(end.fault, f"fails with {end.fault}")
    yield f"# The plugin's `{verb}` {nth}of this path {result}."
    yield f"calls={calls}"
    yield (
        f'trace -P {words.word(path)} -e "trace=$calls"'
        f' -e "inject=$calls:{effect}:when={occurrence(end)}"'
    )


def wrapper(cue: journal.Cued, run: int, words: Words) -> Iterator[str]:
    """Yield the lines that put a script of this name before a program in the plugin's PATH."""
    name, file = words.word(cue.program), f'"$work/bin/{words.inside(cue.program)}"'
    which = "first" if run == 1 else f"number {run}"
    is_due = rf"echo >>$work/runs; [ \$(wc -l <$work/runs) != {run} ] ||"
    real = f'$(command -v {name}) "\\$@"'
    if cue.when == "kill":
        yield shell.comment(f"The plugin's {which} {cue.program} is killed, as by the OOM killer.")
        body = [rf"{is_due} kill -KILL \$\$", f"exec {real}"]
    else:
        yield shell.comment(f"That ends just as the plugin's {which} {cue.program} {cue.when}s.")
        body = [f"{is_due} sh $work/mend", f"exec {real}"]
        if cue.when == "end":
            body = [rf"{real}; status=\$?", body[0], r"exit \$status"]
    yield "\n".join([f"cat >{file} <<EOF; chmod +x {file}", "#!/bin/sh", *body, "EOF"])
