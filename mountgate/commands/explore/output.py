"""Say how far a search has got, and show what it has found."""

from rich.console import Console

from mountgate.commands.explore.report import Effort, ExploreReport, Finding
from mountgate.text import counted, one_line
from mountgate.verdict.reports import summary, terminal

_ENDINGS = {
    "time-limit": "It stopped at the time limit.",
    "examples": "",
    "exhausted": "It stopped because every further case would only repeat a failure above.",
    "interrupted": "It was interrupted.",
}
_LEADS = {"accepted": "NOTHING FOUND", "rejected": "FOUND", "inconclusive": "INCONCLUSIVE"}


def examples(effort: Effort, count: int) -> str:
    noun, preposition, rest = effort.example.partition(" of ")
    return f"{counted(count, noun)}{preposition}{rest}"


def tried(report: ExploreReport) -> str:
    return ", ".join(examples(effort, effort.judged) for effort in report.efforts)


def _show_finding(out: Console, finding: Finding) -> None:
    remarks = [finding.profile, *(summary.HARM_DONE[harm] for harm in finding.harm)]
    if not finding.recurs:
        remarks.append("it did not fail again when repeated")
    elif finding.steps and not finding.is_shrunk:
        remarks.append("a smaller case may fail too")
    if finding.is_expected:
        terminal.show_block(out, "EXPECTED", finding.id, is_grave=False, remarks=remarks)
        return
    rows = {
        "cause": [" + ".join(finding.cause)],
        "culprit": finding.culprit,
        "steps": finding.steps,
        "saved": [finding.saved],
        "repeat": [finding.repeat],
        "script": [finding.reproducer],
    }
    terminal.show_block(
        out,
        "KNOWN" if finding.is_catalogued else "NEW",
        finding.id,
        is_grave=True,
        remarks=remarks,
        message=terminal.excerpt(finding.message),
        rows=[(label, lines) for label, lines in rows.items() if any(lines)],
    )


def _reason(report: ExploreReport) -> str:
    if failures := [finding for finding in report.findings if not finding.is_expected]:
        known = sum(finding.is_catalogued for finding in failures)
        found = counted(len(failures), "failure")
        return f"{found} ({len(failures) - known} new, {known} that `mountgate check` finds too)."
    if report.verdict == "accepted":
        return "Only known cases failed." if report.findings else "No case failed."
    if report.has_skips and not report.allow_skips and any(e.judged for e in report.efforts):
        return "Some cases could not be checked. To get a result all the same, use --allow-skips."
    return "Too few cases could be checked."


def show(out: Console, report: ExploreReport) -> None:
    for finding in sorted(report.findings, key=lambda each: (not each.is_expected, len(each.harm))):
        _show_finding(out, finding)
    for warning in report.warnings:
        out.print(terminal.plain(f"WARNING {one_line(warning)}"))
    ending = "" if all(effort.broken for effort in report.efforts) else _ENDINGS[report.ending]
    seconds = f"{report.seconds:.0f} s"
    out.print(f"Tried {tried(report)} in {seconds}, with --seed {report.seed}. {ending}".strip())
    for effort in report.efforts:
        if effort.broken:
            out.print(f"The {effort.profile} search ended early. {one_line(effort.broken)}")
    rest = " ".join((f" {report.implementation}: {_reason(report)}", *report.narrowed))
    terminal.show_verdict(out, report.verdict, _LEADS[report.verdict], one_line(rest))
