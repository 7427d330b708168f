"""Write to the terminal: blocks, quoted output and a verdict, which every command's report has.

Text goes in as text, so none of it is read as markup.
"""

import io
from collections.abc import Iterable, Sequence
from typing import IO

from rich.console import Console
from rich.text import Text

from mountgate.text import at_most, one_line, printable
from mountgate.verdict.reports import summary
from mountgate.verdict.reports.summary import Group
from mountgate.verdict.results import Report, Verdict

COLOURS = {"accepted": "green", "rejected": "red", "inconclusive": "yellow"}

_DETAILED_GROUPS = 6
_MOST_LINES = 6
_MOST_QUOTED = 20
_LONGEST_LINE = 400
_NAMED_OTHERS = 3
_MOST_DELETED = 20


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit 1, which means "rejected".


def console(file: IO[str] | None = None, *, stderr: bool = False) -> Console:
    return _Console(
        file=file, stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


def plain(text: str) -> Text:
    return Text(one_line(text))


def show_block(
    out: Console,
    heading: str,
    title: str,
    *,
    is_grave: bool,
    remarks: Sequence[str] = (),
    message: Iterable[str] = (),
    rows: Iterable[tuple[str, Iterable[str]]] = (),
) -> None:
    """Show one failure: a heading, the lines of its message, and its evidence in labelled rows."""
    aside = one_line(f"  ({', '.join(remarks)})") if remarks else ""
    colour = "bold red" if is_grave else "yellow"
    out.print(Text.assemble((heading, colour), one_line(f" {title}"), (aside, "dim")))
    body = [plain(f"  {line}") for line in message]
    for label, lines in rows:
        for number, line in enumerate(lines):
            body.append(Text.assemble((f"  {'' if number else label:<8} ", "dim"), one_line(line)))
    if body:
        out.print(*body, "", sep="\n")


def excerpt(message: str) -> list[str]:
    """Return the start of a message that may quote any amount of a program's output."""
    return [line[:_LONGEST_LINE] for line in printable(message).splitlines()[:_MOST_LINES]]


def show_quoted(out: Console, output: str) -> None:
    """Show the end of what a program has printed."""
    for line in printable(output).splitlines()[-_MOST_QUOTED:]:
        out.print(f"  | {line[:_LONGEST_LINE]}")


def show_verdict(out: Console, verdict: Verdict, lead: str, rest: str) -> None:
    """Show the last line of a report, with its first words in the colour of the verdict."""
    out.print(Text.assemble((lead, f"bold {COLOURS[verdict]}"), printable(rest)))


def _shortened(label: str, lines: list[str]) -> list[str]:
    """A program's output tells most at its end, and all else at its start."""
    if label == "output":
        return at_most([line[:_LONGEST_LINE] for line in reversed(lines)], _MOST_LINES)[::-1]
    return at_most(lines, _MOST_LINES)


def _show_group(out: Console, group: Group, is_detailed: bool) -> None:
    first, rows, also = group.first, [], []
    if is_detailed:
        rows = [(label, _shortened(label, lines)) for label, lines in summary.details(first)]
        also = [result.id for result in group.others[:_NAMED_OTHERS]]
    if rest := len(group.others) - len(also):
        also.append(f"{rest} more with {group.likeness}")
    show_block(
        out,
        group.heading,
        first.id,
        is_grave=first.data_loss or (group.decides and first.outcome not in ("error", "skipped")),
        remarks=summary.remarks(first),
        message=excerpt(summary.sentence(first)),
        rows=[*rows, ("also in", also)],
    )


def show(out: Console, report: Report) -> None:
    """Show the report of a run of scenarios."""
    shown = [group for group in summary.groups(report) if group.first.outcome != "expected-failure"]
    families: list[str] = []
    for group in shown:
        family = group.first.id.partition("/")[0]
        has_room = len(families) < _DETAILED_GROUPS and families.count(family) < 2
        if is_detailed := group.decides and has_room:
            families.append(family)
        _show_group(out, group, is_detailed)
    if any(group.decides and (group.first.mounts or group.first.files) for group in shown):
        out.print(summary.LEGEND)
    for note in report.notes:
        show_quoted(out, note)
    for warning in report.warnings:
        show_block(out, "WARNING", warning, is_grave=False)
    if deleted := summary.deleted(report):
        out.print(summary.ALSO_DELETED)
        for path in deleted[:_MOST_DELETED]:
            out.print(f"  {one_line(path)}")
        if rest := deleted[_MOST_DELETED:]:
            out.print(f"  and {len(rest)} more, which --json and --html list")
    if report.results:
        out.print(one_line(summary.conditions(report)))
    subset = " (a subset)" if report.subset else ""
    who = one_line(f"{subset} {report.implementation}".rstrip())
    show_verdict(out, report.verdict, report.verdict.upper(), f"{who}: {report.reason}")


def as_text(report: Report) -> str:
    buffer = io.StringIO()
    show(console(buffer), report)
    return buffer.getvalue()
