"""Write the note on a simplest case that has failed: what would help, and the whole output."""

import math
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from mountgate.run.config import RunConfig
from mountgate.run.simplest import roots, signs
from mountgate.run.simplest.cases import CASES
from mountgate.run.simplest.observation import Observation
from mountgate.run.simplest.remedies import Invocation
from mountgate.run.simplest.retries import Retries
from mountgate.teardown.dead_node import DeadNode
from mountgate.teardown.options import TeardownOptions
from mountgate.text import printable_command
from mountgate.trial.surroundings import Surroundings, can_be_stub
from mountgate.trial.trial import Trial
from mountgate.verdict.results import Result

_CONTRACTS = {
    "teardown": "A teardown has to unmount all that is under {root}, and then empty it.",
    "writer": (
        'A writer gets {{"files": {{NAME: {{"data": BASE64, "mode": NUMBER}}}}}} on its standard '
        "input, and has to put each file, decoded, in $VOLUME_DIR."
    ),
}


def _from_signs(seen: Observation, surroundings: Surroundings, profile: str) -> Iterator[str]:
    if error := signs.syntax_error(seen.output):
        yield f"It has a syntax error: `{error}`. Mend that first."
    for name in signs.missing_programs(seen.output):
        if name not in surroundings.stub:
            yield _for_missing(name)
    if seen.timed_out:
        busy = f", and was in `{seen.running}`" if seen.running else ""
        yield (
            f"It had not finished after {surroundings.timeout:g} s{busy}. If it needs longer, pass "
            f"--timeout {math.ceil(surroundings.timeout * 4)}. If it waits for something that the "
            "node does not have, name the program that waits in --stub."
        )
    if profile != "csi":  # A plugin's own hints are in the message.
        yield from signs.other_advice(seen.output)


def _for_missing(name: str) -> str:
    if not can_be_stub(name):
        return (
            f"It runs {name}, which is not there. Check the path, or install it with --setup-cmd."
        )
    return f"It calls `{name}`, which is not installed here. Install it, or pass --stub {name}."


def _from_retries(retries: Retries) -> Iterator[str]:
    first = retries.seen
    retries.search()
    if not retries.helpful:
        return
    yield from (remedy.advice for remedy in retries.helpful)
    arguments = retries.invocation(retries.helpful).arguments
    command = printable_command(shlex.join(["mountgate", "check", *arguments]))
    if first and retries.seen and retries.seen.outcome == first.outcome:
        yield "mountgate has tried that, and it fails in the same way. So there is another cause."
    elif retries.seen:
        yield f"mountgate has tried that, and it is not enough:\n  {command}"
        yield f"That fails too: {retries.seen.message}"
    else:
        yield f"mountgate has tried that, and the simplest case then passes:\n  {command}"


def _output(seen: Observation, title: str) -> Iterator[str]:
    yield f"--- {title}\n{seen.whole_output}" if seen.output.strip() else "--- it printed nothing"
    if seen.no_ops.strip():
        yield f"--- its calls that did nothing\n{seen.no_ops.rstrip()}"


def note(
    result: Result, trial: Trial | None, config: RunConfig, scenario: Callable[[DeadNode], object]
) -> str:
    """Call it while the trial's node lives. `scenario` is what a teardown is tried on again."""
    timed_out = result.cause == "timeout"
    first = Observation(result.message, result.output, "", timed_out, result.harm, status=None)
    node = trial.nodes[-1] if trial and trial.nodes else None
    first = first.with_node(node) if node else first
    last: Observation | None = first
    surroundings = config.surroundings
    advice: list[str] = []
    line = next((who.teardown_cmd for who in config.who if isinstance(who, TeardownOptions)), None)
    if trial and line and result.profile == "teardown" and not _is_missing(line, first):
        scripts = roots.scripts(node.machine, line) if node else line
        retries = Retries(trial.pool, scenario, Invocation(line, surroundings), first, scripts)
        advice += _from_retries(retries)
        last, surroundings = retries.seen, retries.invocation(retries.helpful).surroundings
    if last:
        found = [*_from_signs(last, surroundings, result.profile)]
        if _is_missing(line or "", first):
            found = ["The command itself was not found. Check its path, or use --setup-cmd."]
        advice += found or _by_contract(result.profile, last, surroundings)
    ending = "could not be run" if result.outcome == "error" else "failed"
    parts = [f"The simplest case {ending}: {CASES[result.id]}. {result.message}", *advice]
    parts += _output(first, "the whole output")
    if last and last.output != first.output and last is not first:
        parts += _output(replace(last, no_ops=""), "the whole output with those options")
    return "\n".join(parts)


def _is_missing(line: str, seen: Observation) -> bool:
    """A stub in place of the command under test would be no help."""
    is_simple = not re.search(r"[;&|\n]", line)
    return is_simple and signs.missing_programs(seen.output)[:1] == (line.split()[:1] or None)


def _by_contract(profile: str, seen: Observation, surroundings: Surroundings) -> list[str]:
    if profile not in _CONTRACTS or seen.status is None:
        return []
    said = [_CONTRACTS[profile].format(root=surroundings.kubelet_root)]
    if profile == "teardown" and seen.is_mounted and not seen.harm:
        said.append(
            "Yours left the tmpfs mounted. If it cleans another directory, name that with "
            "--kubelet-root. If it does nothing unless its software is installed, install that "
            "with --setup-cmd."
        )
    return [" ".join(said)]
