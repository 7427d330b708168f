"""Write to the terminal: blocks, quoted output and a verdict, which every command's report has.

Text goes in as text, so none of it is read as markup.
"""

import io
from collections.abc import Iterable, Sequence
from typing import IO

from rich.console import Console
from rich.text import Text

from mountgate.text import at_most, counted, one_line, printable
from mountgate.verdict.reports import summary
from mountgate.verdict.reports.causes import Group
from mountgate.verdict.results import Report, Verdict

COLOURS = {"accepted": "green", "rejected": "red", "inconclusive": "yellow"}

_MOST_LINES = 6
_FEWER_LINES = {"mounts": 4, "raw row": 2, "files": 4, "output": 5, "culprit": 12}
_COMMANDS = ("repeat", "look")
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
            # A command keeps its line breaks, with no indent after them, so that it can be copied.
            text = printable(line) if label in _COMMANDS else one_line(line)
            body.append(Text.assemble((f"  {'' if number else label:<8} ", "dim"), text))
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
    most = _FEWER_LINES.get(label, _MOST_LINES)
    if label == "output":
        return at_most([_without_middle(line) for line in reversed(lines)], most)[::-1]
    return at_most(lines, most)


def _without_middle(line: str) -> str:
    """An error usually ends with its reason."""
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[:half]} … {line[-half:]}"


def _evidence(group: Group) -> list[tuple[str, list[str]]]:
    first = group.first
    rows = {label: _shortened(label, lines) for label, lines in summary.details(first)}
    rows.pop("deleted", None)  # The end of the report has it, once.
    if rows.get("error", [""])[0] in rows.get("output", [""])[:2]:
        rows.pop("error", None)
    if not group.decides:
        wanted = ("culprit", *_COMMANDS, "script") if first.is_failure else ()
        rows = {label: lines for label, lines in rows.items() if label in wanted}
    ids = [result.id for result in ([first] if first.hazards else []) + group.others]
    named = ids[: _NAMED_OTHERS if group.decides else int(bool(first.hazards))]
    if rest := len(ids) - len(named):
        named.append(f"{rest} more with {group.likeness}")
    return [*rows.items(), ("seen in" if first.hazards else "also in", named)]


def _show_group(out: Console, group: Group) -> None:
    first = group.first
    show_block(
        out,
        group.heading,
        group.title,
        is_grave=first.data_loss or (group.decides and first.outcome not in ("error", "skipped")),
        remarks=summary.remarks(first, group.report),
        message=excerpt(summary.sentence(first, with_hazards=False)),
        rows=_evidence(group),
    )


def _list_causes(out: Console, causes: Sequence[Group]) -> None:
    """The gravest block is the first, and so has scrolled away."""
    out.print(f"It was rejected for {len(causes)} causes, in the order of the blocks above:")
    for group in causes:
        seen_in = counted(1 + len(group.others), "scenario")
        out.print(plain(f"  {group.heading} {group.title} ({seen_in})"))


def show(out: Console, report: Report) -> None:
    """Show the report of a run of scenarios."""
    if report.advice:
        out.print(Text(printable(report.advice), "bold"))
    for note in report.notes:
        for line in printable(note).splitlines():
            out.print(f"  | {line}")
        out.print()
    shown = [group for group in summary.groups(report) if group.first.outcome != "expected-failure"]
    for group in shown:
        _show_group(out, group)
    if any(group.decides and (group.first.mounts or group.first.files) for group in shown):
        out.print(summary.LEGEND)
    if len(causes := [group for group in shown if group.decides and group.first.is_failure]) > 2:
        _list_causes(out, causes)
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
