"""Show the summary in the terminal. Text goes in as text, so none of it is read as markup."""

import io
from typing import IO

from rich.console import Console
from rich.text import Text

from mountgate.text import one_line, printable
from mountgate.verdict.reports import summary
from mountgate.verdict.reports.summary import Group
from mountgate.verdict.results import Report

COLOURS = {"accepted": "green", "rejected": "red", "inconclusive": "yellow"}

_DETAILED_GROUPS = 6
_MOST_LINES = 6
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


def _show_group(out: Console, group: Group, detailed: bool) -> None:
    first = group.first
    grave = first.data_loss or (group.decides and first.outcome not in ("error", "skipped"))
    heading = (group.heading, "bold red" if grave else "yellow")
    out.print(
        Text.assemble(
            heading, f" {one_line(first.id)}", (f"  ({one_line(summary.tags(first))})", "dim")
        )
    )
    rows = summary.details(first) if detailed else []
    if group.others:
        names = [result.id for result in group.others[:_NAMED_OTHERS]] if detailed else []
        rest = len(group.others) - len(names)
        rows.append(("also", names + [f"{rest} more with {group.likeness}"] * bool(rest)))
    for line in printable(summary.sentence(first)).splitlines()[:_MOST_LINES]:
        out.print(f"  {line[:_LONGEST_LINE]}")
    for label, lines in rows:
        if len(lines) > _MOST_LINES:
            lines = (
                ["…", *lines[-_MOST_LINES:]] if label == "output" else [*lines[:_MOST_LINES], "…"]
            )
        for number, line in enumerate(lines):
            shown = one_line(line)[: _LONGEST_LINE if label == "output" else None]
            out.print(Text.assemble((f"  {'' if number else label:<8} ", "dim"), shown))
    out.print()


def show_verdict(out: Console, report: Report) -> None:
    verdict = (report.verdict.upper(), f"bold {COLOURS[report.verdict]}")
    subset = " (a subset)" if report.subset else ""
    who = one_line(report.implementation)
    out.print(Text.assemble(verdict, f"{subset} {who}".rstrip(), f": {printable(report.reason)}"))


def show(out: Console, report: Report) -> None:
    shown = [group for group in summary.groups(report) if group.first.outcome != "expected-failure"]
    families: list[str] = []
    for group in shown:
        family = group.first.id.partition("/")[0]
        detailed = group.decides and len(families) < _DETAILED_GROUPS and families.count(family) < 2
        families += [family] * detailed
        _show_group(out, group, detailed)
    for note in report.notes:
        for line in printable(note).splitlines()[-20:]:
            out.print(f"  | {line[:_LONGEST_LINE]}")
    for warning in report.warnings:
        out.print(Text.assemble(("WARNING ", "yellow"), one_line(warning)))
    if deleted := summary.deleted(report):
        out.print("Outside the places that it has to clean, it also deleted:")
        for path in deleted[:_MOST_DELETED]:
            out.print(f"  {one_line(path)}")
        if rest := deleted[_MOST_DELETED:]:
            out.print(f"  and {len(rest)} more, which --json and --html list")
    if report.results:
        out.print(one_line(f"{summary.tally(report)} ({summary.conditions(report)})."))
    show_verdict(out, report)


def as_text(report: Report) -> str:
    buffer = io.StringIO()
    show(console(buffer), report)
    return buffer.getvalue()
