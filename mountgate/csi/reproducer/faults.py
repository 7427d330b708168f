"""Print a fault that strikes in the middle of a call: with strace, or around a program."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mountgate.csi import journal
from mountgate.csi.reproducer.words import Words
from mountgate.node.stepping.calls import CALLS
from mountgate.trial.reproducers import shell
from mountgate.trial.reproducers.script import NoReproducer

_MOST_RUNS = 3
_ALSO = {"rmdir": ["unlinkat"]}
_NEWEST_CALL = 442
"""mount_setattr. An strace of 2021 knows no later one by its name."""
_DELAYS = {"kill": "delay_enter=600s", "hold": "delay_enter=3s"}


class Guess(NamedTuple):
    """What the journal does not tell of a fault's moment. A run of the script does."""

    run: int = 1
    """Which run of a program is the cue."""
    has_own_path: bool = True
    """Whether a step has the same path each time, as a temporary file has not."""
    has_programs: bool = False
    """Whether each `mount` or `umount` is a run of that program. strace counts in each process."""


def guesses(steps: Sequence[object]) -> list[Guess]:
    if any(isinstance(step, journal.Cued) for step in steps):
        return [Guess(run) for run in range(1, _MOST_RUNS + 1)]
    if not (ends := [step for step in steps if isinstance(step, journal.StepsEnd) and step.fault]):
        return [Guess()]
    is_error = all(end.fault not in _DELAYS for end in ends)
    if is_error and all(end.steps[-1].startswith(("mount ", "umount ")) for end in ends):
        return [Guess(), Guess(has_own_path=False, has_programs=True), Guess(has_own_path=False)]
    return [Guess(), Guess(has_own_path=False)]


def _verb_and_path(step: str) -> tuple[str, ...]:
    if not (found := re.fullmatch(r"(?:[^/]*: )?(\w+) (?:/.* )?(/.*)", step)):
        raise NoReproducer("Its step has no path by which strace could know it.")
    return found.groups()


def occurrence(end: journal.StepsEnd, guess: Guess) -> int:
    if guess.has_own_path:
        return end.steps.count(end.steps[-1])
    verbs = [_verb_and_path(step)[0] for step in end.steps]
    return verbs.count(verbs[-1])


def injection(end: journal.StepsEnd, guess: Guess, words: Words) -> Iterator[str]:
    """Yield the lines that have strace hold a step, or make it fail."""
    assert end.fault
    (verb, path), number = _verb_and_path(end.steps[-1]), occurrence(end, guess)
    known = [c for c in CALLS if c.verb == verb and c.places and c.x86_64 <= _NEWEST_CALL]
    names = [f"{'' if c.aarch64 else '?'}{c.name}" for c in known if c.name != "ioctl"]
    outcomes = {"kill": "is where it gets killed", "hold": "is held for 3 s"}
    outcome = outcomes.get(end.fault, f"fails with {end.fault}")
    which, where = _ordinal(number), " of this path" if guess.has_own_path else ""
    yield f"# The plugin's {which} `{verb}`{where} {outcome}."
    yield f"calls={shell.quoted(','.join(names + _ALSO.get(verb, [])))}"
    effect = _DELAYS.get(end.fault, f"error={end.fault}")
    if guess.has_programs:
        real = f'$(command -v {verb}) "\\$@"'
        failing = f"strace -o /dev/null -e 'inject=$calls:{effect}'"
        yield _script(verb, [f"{_unless_due(number)} exec {failing} {real}", f"exec {real}"], words)
        return
    only = f" -P {words.word(path)}" if guess.has_own_path else ""
    yield f'trace{only} -e "trace=$calls" -e "inject=$calls:{effect}:when={number}"'


def _ordinal(number: int) -> str:
    return {1: "first", 2: "second", 3: "third"}.get(number, f"No. {number}")


def wrapper(cue: journal.Cued, run: int, words: Words) -> Iterator[str]:
    """Yield the lines that put a script of this name before a program in the plugin's PATH."""
    name, which, is_due = words.word(cue.program), _ordinal(run), _unless_due(run)
    real = f'$(command -v {name}) "\\$@"'
    if cue.when == "kill":
        yield shell.comment(f"The plugin's {which} {cue.program} is killed, as by the OOM killer.")
        body = [rf"{is_due} kill -KILL \$\$", f"exec {real}"]
    else:
        yield shell.comment(f"That ends just as the plugin's {which} {cue.program} {cue.when}s.")
        body = [f"{is_due} sh $work/mend", f"exec {real}"]
        if cue.when == "end":
            body = [rf"{real}; status=\$?", body[0], r"exit \$status"]
    yield _script(cue.program, body, words)


def _unless_due(run: int) -> str:
    return rf"echo >>\$0.runs; [ \$(wc -l <\$0.runs) != {run} ] ||"


def _script(program: str, body: list[str], words: Words) -> str:
    file = f'"$work/bin/{words.inside(program)}"'
    return "\n".join([f"cat >{file} <<EOF; chmod +x {file}", "#!/bin/sh", *body, "EOF"])
