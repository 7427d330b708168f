"""Show a replay on the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from mountgate.commands.replay.findings import Finding, Notice, ReplayReport, place_of
from mountgate.text import counted, first_of, link, one_line, printable

_MOST_NOTICES = 20
_MOST_ERRORS = 50
_MOST_NAMED = 3
_MOST_KINDS = 12


def address(finding: Finding) -> str:
    return link(finding.report) or finding.report


def sentence(finding: Finding) -> str:
    """Return its message, with how often it occurs."""
    if finding.count == 1:
        return finding.message
    others = [each for each in dict.fromkeys(finding.others) if each != finding.path]
    named = ", ".join(others[:_MOST_NAMED]) + ", …" * (len(others) > _MOST_NAMED)
    return f"{finding.message} ({finding.count} times{f'; also {named}' * bool(named)})"


def _line(notice: Notice) -> str:
    return f"{place_of(notice)}: " + f"{notice.workload}: " * bool(notice.workload) + notice.message


def _folded(notices: Iterable[Notice], most: int | None) -> Iterator[str]:
    """Yield one line for all of a file's notices that say the same."""
    alike: dict[tuple[str, str], list[Notice]] = {}
    for notice in notices:
        alike.setdefault((notice.file, notice.message), []).append(notice)
    for same in [*alike.values()][:most]:
        _, *others = dict.fromkeys(each.workload or f"line {each.line}" for each in same)
        yield _line(same[0]) + (f" (Also {first_of(others)}.)" if others else "")
    if most and len(alike) > most:
        yield f"… and {len(alike) - most} more, which --json has"


def show_errors(out: Console, errors: Sequence[Notice]) -> None:
    for text in _folded(errors, _MOST_ERRORS):
        first, *output = text.split("\n") if "could not be replayed" in text else [text]
        out.print(
            f"mountgate: {one_line(first)}", *(f"  | {printable(o)}" for o in output), sep="\n"
        )


def _show_finding(out: Console, first: Finding, others: Sequence[Finding]) -> None:
    heading = (first.severity.upper(), "bold red" if first.severity == "break" else "yellow")
    where = f" {place_of(first)}  {first.workload}, container {first.container}"
    out.print(Text.assemble(heading, one_line(where), (f"  [{first.kind}]", "dim")))
    out.print(f"  {one_line(sentence(first))}")
    rows = {"also in": first_of([each.workload for each in others])} if others else {}
    for label, text in (rows | {"change": first.suggestion, "report": address(first)}).items():
        out.print(Text.assemble((f"  {label:<8} ", "dim"), one_line(text)))
    out.print()


def passed_over(report: ReplayReport) -> str:
    counts = sorted(report.passed_over.items(), key=lambda pair: -pair[1])
    named = [f"{count} {kind}" for kind, count in counts[:_MOST_KINDS]]
    if rest := sum(count for _, count in counts[_MOST_KINDS:]):
        named.append(f"{rest} more")
    return f"Passed over, with no pod: {', '.join(named)}." if named else ""


def summary(report: ReplayReport) -> str:
    breaks = sum(finding.severity == "break" for finding in report.findings)
    tally = f"{counted(breaks, 'break')} and {counted(len(report.findings) - breaks, 'warning')}"
    remarks = {
        "accepted": len(report.accepted),
        "could not be judged": len(report.errors),
        "of the baseline no longer found": report.outdated,
        "notices and errors not kept": report.unlisted,
    }
    besides = "".join(f"; {count} {words}" for words, count in remarks.items() if count)
    return (
        f"{tally} in {counted(report.workloads, 'workload')}, on {report.implementation}{besides}."
    )


def show(out: Console, report: ReplayReport, is_verbose: bool) -> None:
    notices = [each for each in report.notices if is_verbose or each.kind != "stand-in"]
    for text in _folded(notices, None if is_verbose else _MOST_NOTICES):
        out.print(one_line(f"notice {text}"), style="dim")
    for each in report.accepted if is_verbose else ():
        out.print(
            one_line(f"accepted {place_of(each)}: {each.workload}: {sentence(each)}"), style="dim"
        )
    alike: dict[object, list[Finding]] = {}
    for finding in sorted(report.findings, key=lambda finding: finding.rank):
        alike.setdefault((finding.file, sentence(finding), finding.suggestion), []).append(finding)
    for first, *others in alike.values():
        _show_finding(out, first, others)
    if report.passed_over:
        out.print(one_line(passed_over(report)), style="dim")
    is_bad = report.errors or any(finding.severity == "break" for finding in report.findings)
    out.print(one_line(summary(report)), style="bold red" if is_bad else "bold green")
