"""The changes of options that might let a teardown pass, given what it was seen to do."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from mountgate.run.simplest import roots, signs
from mountgate.run.simplest.observation import Observation
from mountgate.teardown.options import TeardownOptions, TeardownSettings
from mountgate.trial.surroundings import Surroundings, can_be_stub

_MOST_GUESSES = 4


class Invocation(NamedTuple):
    line: str
    surroundings: Surroundings

    @property
    def is_answered(self) -> bool:
        return self.line.startswith("yes ")

    @property
    def arguments(self) -> list[str]:
        return [*TeardownOptions(self.line).as_arguments(), *self.surroundings.as_arguments()]


class Remedy(NamedTuple):
    advice: str
    """It also identifies the remedy."""
    apply: Callable[[Invocation], Invocation]
    is_evident: bool = False
    """The output asks for it, so it stays even while something else still stops the command."""
    has_helped: Callable[[Observation], bool] = lambda _: True
    """Asked if the case still fails, but in another way."""


def _with_stub(name: str, given: Invocation) -> Invocation:
    stub = (*given.surroundings.stub, name)
    return given._replace(surroundings=replace(given.surroundings, stub=stub))


def _with_root(root: str, given: Invocation) -> Invocation:
    return given._replace(surroundings=replace(given.surroundings, kubelet_root=root))


def _with_scope(scope: Literal["unmount", "uninstall"], given: Invocation) -> Invocation:
    old = given.surroundings
    others = [each for each in old.settings if not isinstance(each, TeardownSettings)]
    settings = (*others, replace(old.of(TeardownSettings), teardown_scope=scope))
    return given._replace(surroundings=replace(old, settings=settings))


def _with_answer(answer: str, given: Invocation) -> Invocation:
    is_compound = re.search(r"[;&|\n]", given.line)
    line = f"sh -c {shlex.quote(given.line)}" if is_compound else given.line
    return given._replace(line=f"{answer} | {line}")


def _with_bash(given: Invocation) -> Invocation:
    line, named = re.subn(r"(^|\| )(?:/bin/)?sh ", r"\1bash ", given.line, count=1)
    if not named:
        is_script = os.path.isfile(line.partition(" ")[0]) and "/" in line.partition(" ")[0]
        line = f"bash {line}" if is_script else f"bash -c {shlex.quote(line)}"
    return given._replace(line=line)


def _for_programs(seen: Observation) -> Iterator[Remedy]:
    missing = signs.missing_programs(seen.output)
    guessed = signs.demanded_programs(seen.output)[:_MOST_GUESSES] if not missing else []
    for name in filter(can_be_stub, [*missing, *guessed]):
        advice = (
            f"It calls `{name}`, which is not installed here. If that has no part in unmounting "
            f"or deleting, pass --stub {name}. Otherwise install it."
        )
        yield Remedy(advice, partial(_with_stub, name), is_evident=name in missing)


def _for_question(seen: Observation, given: Invocation) -> Iterator[Remedy]:
    asked = signs.question(seen.output)
    if given.is_answered:
        return
    what = f"It asks `{asked}`" if asked else "It waits for an answer"
    answers = ("yes yes", "yes") if re.search(r"\byes\b", asked, re.I) else ("yes", "yes yes")
    advice = (
        f"{what}, and its standard input is empty. Add its own flag for that, such as --yes or "
        "--force, or put `"
    )
    each = [Remedy(f"{advice}{it} |` before it.", partial(_with_answer, it)) for it in answers]
    yield from each
    if asked:  # Neither has made a difference, but something else may be in the way too.
        yield each[0]._replace(is_evident=True)


def _for_scope(seen: Observation, given: Invocation) -> Iterator[Remedy]:
    if given.surroundings.of(TeardownSettings).teardown_scope != "clean":
        return
    if seen.harm:
        advice = (
            "It removes installed software as well. If it is an uninstaller, pass "
            "--teardown-scope uninstall."
        )
        yield Remedy(advice, partial(_with_scope, "uninstall"))
    elif seen.has_pods and not (seen.is_mounted or seen.status or seen.timed_out):
        advice = (
            "It unmounts, but leaves the pods' directories. If it is only meant to unmount, as a "
            "killall script is, pass --teardown-scope unmount."
        )
        # It would excuse a real fault as well, so only a pass speaks for it.
        yield Remedy(advice, partial(_with_scope, "unmount"), has_helped=lambda _: False)


def suggested(seen: Observation, given: Invocation, scripts: str) -> Iterator[Remedy]:
    """Yield what to try, the likeliest first. `scripts` is the text of the command's files."""
    if error := signs.syntax_error(seen.output):
        advice = f"It is written for bash, and sh runs it: `{error}`. Run it with bash."
        yield Remedy(advice, _with_bash)
    yield from _for_programs(seen)
    if seen.timed_out and re.match(r"(\S*/)?sleep ", seen.running):
        advice = (
            f"It was in `{seen.running}` when its time ran out. Pass --stub sleep, which also "
            "makes every scenario quicker, or a longer --timeout."
        )
        yield Remedy(advice, partial(_with_stub, "sleep"))
    # bash shows the prompt of `read -p` only on a terminal. A wrong guess at a time-out is slow.
    may_ask = signs.question(scripts) or re.search(r"\bread +-\w*p", scripts)
    is_idle = seen.is_mounted and not seen.harm and (may_ask or not seen.timed_out)
    if signs.question(seen.output) or is_idle:
        yield from _for_question(seen, given)
    yield from _for_scope(seen, given)
    if seen.is_mounted and seen.has_pods and not seen.timed_out:
        root = given.surroundings.kubelet_root
        others = [each for each in roots.guesses(f"{scripts}\n{seen.output}") if each != root]
        for other in others[:_MOST_GUESSES]:
            advice = (
                f"It cleans {other}, and the volumes were in {root}. Pass --kubelet-root {other}."
            )
            # A script deletes many directories, but it unmounts only in its kubelet root.
            yield Remedy(
                advice, partial(_with_root, other), has_helped=lambda it: not it.is_mounted
            )
