"""Show a search's progress on standard error, and what it has found on standard output."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from mountgate.commands.explore.report import Effort, ExploreReport, Finding
from mountgate.text import counted, one_line
from mountgate.verdict.reports import terminal

_SECONDS_BETWEEN_LINES = 15
_LONGEST_LINE = 400
_ENDINGS = {
    "time-limit": "The time was up.",
    "examples": "",
    "exhausted": "Every further example would meet a failure that is already found.",
    "interrupted": "It was interrupted.",
}


def examples(effort: Effort, count: int) -> str:
    noun, preposition, rest = effort.example.partition(" of ")
    return f"{counted(count, noun)}{preposition}{rest}"


def _tried(effort: Effort) -> str:
    return examples(effort, effort.judged)


@contextlib.contextmanager
def progress(report: ExploreReport) -> Iterator[Callable[[str], None]]:
    """Yield a function to call with what is being done: a live line, or now and then a line."""
    console, started = terminal.console(sys.stderr), time.monotonic()
    live = Live(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    shown = (0, 0)

    def show(activity: str) -> None:
        nonlocal shown
        seconds = time.monotonic() - started
        parts = [*map(_tried, report.efforts), counted(len(report.findings), "finding"), activity]
        line = f"{seconds:.0f} s  {', '.join(filter(None, parts))}"
        live.update(Text(line))
        now = (int(seconds // _SECONDS_BETWEEN_LINES), len(report.findings))
        if not console.is_terminal and now != shown:
            shown = now
            console.print(line)

    with live if console.is_terminal else contextlib.nullcontext():
        yield show


def _show_finding(out: Console, finding: Finding) -> None:
    heading = "EXPECTED" if finding.is_expected else "KNOWN" if finding.is_catalogued else "NEW"
    remarks = [finding.profile, *finding.harm]
    remarks += ["it did not fail again"] * (not finding.recurs)
    remarks += ["not fully shrunk"] * (
        finding.recurs and not finding.is_shrunk and bool(finding.steps)
    )
    colour = "yellow" if finding.is_expected else "bold red"
    out.print(
        Text.assemble((heading, colour), f" {finding.id}", (f"  ({', '.join(remarks)})", "dim"))
    )
    if finding.is_expected:
        return
    out.print(f"  {one_line(finding.message)[:_LONGEST_LINE]}")
    rows = {
        "cause": [" + ".join(finding.cause)],
        "steps": finding.steps,
        "saved": [finding.saved],
        "repeat": [finding.repeat],
    }
    for label, lines in rows.items():
        for number, line in enumerate(filter(None, lines)):
            out.print(Text.assemble((f"  {'' if number else label:<8} ", "dim"), one_line(line)))
    out.print()


def show(out: Console, report: ExploreReport) -> None:
    for finding in sorted(report.findings, key=lambda each: (not each.is_expected, len(each.harm))):
        _show_finding(out, finding)
    tried = ", ".join(map(_tried, report.efforts))
    ending = "" if all(effort.broken for effort in report.efforts) else _ENDINGS[report.ending]
    out.print(
        f"Tried {tried} in {report.seconds:.0f} s, with --seed {report.seed}. {ending}".strip()
    )
    for effort in report.efforts:
        if effort.broken:
            out.print(f"The search of {effort.profile} ended early. {one_line(effort.broken)}")
    failures = [finding for finding in report.findings if not finding.is_expected]
    new = sum(not finding.is_catalogued for finding in failures)
    if failures:
        verdict, words = ("FOUND", "red"), f"{counted(len(failures), 'failure')}, {new} of them new"
    elif report.exit_status == 3:
        verdict, words = ("INCONCLUSIVE", "yellow"), "too little could be judged"
        if report.has_skips and not report.allow_skips and any(e.judged for e in report.efforts):
            words += ". --allow-skips accepts a result without what was left out"
    else:
        verdict, words = ("NOTHING FOUND", "green"), "no example has failed"
        if report.findings:
            words += " but as the baseline expects"
    result = " ".join((f"{one_line(report.implementation)}: {words}.", *report.narrowed))
    out.print(Text.assemble(verdict, f" {result}"))
