"""Show a replay on the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console

from mountgate.commands.replay.findings import Notice, ReplayFinding, ReplayReport
from mountgate.text import counted, first_of, one_line
from mountgate.verdict.reports import terminal
from mountgate.verdict.results import Verdict

_MOST_NOTICES = 20
_MOST_ERRORS = 50
_MOST_KINDS = 12


def _folded(notices: Iterable[Notice], most: int | None) -> Iterator[str]:
    """Yield one line for all that say the same of one file, or of whole files."""
    alike: dict[tuple[str, str], list[Notice]] = {}
    for notice in notices:
        is_of_whole_file = notice.line == 1 and not notice.workload
        alike.setdefault(("" if is_of_whole_file else notice.file, notice.message), []).append(
            notice
        )
    for same in [*alike.values()][:most]:
        _, *others = dict.fromkeys(each.workload or str(each.place) for each in same)
        line = ": ".join(filter(None, (str(same[0].place), same[0].workload, same[0].message)))
        yield f"{line} (Also {first_of(others)}.)" if others else line
    if most and len(alike) > most:
        yield f"… and {len(alike) - most} more, which --json lists"


def passed_over(report: ReplayReport) -> str:
    counts = sorted(report.passed_over.items(), key=lambda pair: -pair[1])
    named = [f"{count} {kind}" for kind, count in counts[:_MOST_KINDS]]
    if rest := sum(count for _, count in counts[_MOST_KINDS:]):
        named.append(f"{rest} more")
    return f"Skipped, as they run no pod: {', '.join(named)}." if named else ""


def _remarks(report: ReplayReport) -> str:
    remarks = {
        "accepted": len(report.accepted),
        "could not be checked": len(report.errors),
        "listed in the baseline but no longer found": report.outdated,
        "more notices and errors not listed": report.unlisted,
    }
    return "".join(f"; {count} {words}" for words, count in remarks.items() if count)


def show_errors(out: Console, errors: Sequence[Notice]) -> None:
    for text in _folded(errors, _MOST_ERRORS):
        first, _, output = (
            text.partition("\n") if "could not be replayed" in text else (text, "", "")
        )
        out.print(f"mountgate: {one_line(first)}")
        terminal.show_quoted(out, output)


def _show_finding(out: Console, first: ReplayFinding, others: Sequence[ReplayFinding]) -> None:
    rows = [("fix", [first.suggestion]), ("see", [first.address])]
    if others:
        rows.insert(
            0, ("also in", [first_of([f"{each.workload} ({each.place})" for each in others])])
        )
    terminal.show_block(
        out,
        first.severity.upper(),
        f"{first.place}  {first.subject}",
        is_grave=first.severity == "break",
        remarks=[first.kind],
        message=[first.sentence],
        rows=rows,
    )


def show(out: Console, report: ReplayReport, verdict: Verdict, is_verbose: bool) -> None:
    for text in _folded(report.shown_notices(is_verbose), None if is_verbose else _MOST_NOTICES):
        out.print(one_line(f"notice {text}"), style="dim")
    for each in report.accepted if is_verbose else ():
        out.print(one_line(f"accepted {each.place}: {each.workload}: {each.sentence}"), style="dim")
    alike: dict[object, list[ReplayFinding]] = {}
    for finding in report.worst_first():
        # A chart has the same warning in many templates, and each break needs its own place.
        file = finding.file if finding.severity == "break" else ""
        alike.setdefault((file, finding.sentence, finding.suggestion), []).append(finding)
    for first, *others in alike.values():
        _show_finding(out, first, others)
    for line in filter(None, (passed_over(report), report.without_images)):
        out.print(one_line(line), style="dim")
    breaks = sum(finding.severity == "break" for finding in report.findings)
    tally = f"{counted(breaks, 'break')} and {counted(len(report.findings) - breaks, 'warning')}"
    where = f" in {counted(report.workloads, 'workload')}, on {report.implementation}"
    terminal.show_verdict(out, verdict, tally, one_line(f"{where}{_remarks(report)}."))
