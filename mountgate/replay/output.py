"""Findings for the terminal, and as GitHub's workflow commands."""

from rich.console import Console
from rich.text import Text

from mountgate.replay.findings import Finding, Notice, ReplayReport
from mountgate.text import counted, link, one_line

_MOST_NOTICES = 20


def _address(finding: Finding) -> str:
    return link(finding.report) or finding.report


def show(out: Console, report: ReplayReport) -> None:
    for notice in report.notices[:_MOST_NOTICES]:
        out.print(
            one_line(f"notice {notice.file}:{notice.line}  {notice.workload}: {notice.message}"),
            style="dim",
        )
    if more := report.notices[_MOST_NOTICES:]:
        out.print(f"notice … and {len(more)} more, which --json has", style="dim")
    out.print(end="\n" * bool(report.notices))
    for finding in sorted(report.findings, key=lambda finding: finding.severity):
        heading = (
            finding.severity.upper(),
            "bold red" if finding.severity == "break" else "yellow",
        )
        where = f" {finding.file}:{finding.line}  {finding.workload}, container {finding.container}"
        out.print(Text.assemble(heading, one_line(where)))
        out.print(f"  {one_line(finding.message)}")
        for label, text in {"change": finding.suggestion, "report": _address(finding)}.items():
            out.print(Text.assemble((f"  {label:<8} ", "dim"), one_line(text)))
        out.print()
    breaks = sum(finding.severity == "break" for finding in report.findings)
    tally = f"{counted(breaks, 'break')} and {counted(len(report.findings) - breaks, 'warning')}"
    summary = f"{tally} in {counted(report.workloads, 'workload')}, on {report.implementation}."
    out.print(one_line(summary), style="bold red" if breaks else "bold green")


def _command(level: str, about: Finding | Notice, title: str, *lines: str) -> str:
    def escaped(value: str, also: str = "") -> str:
        for character in f"%{also}":
            value = value.replace(character, f"%{ord(character):02X}")
        return value

    properties = {"file": about.file, "line": str(about.line), "title": title}
    listed = ",".join(
        f"{name}={escaped(one_line(value), ':,')}" for name, value in properties.items()
    )
    return f"::{level} {listed}::" + "%0A".join(escaped(one_line(line)) for line in lines)


def annotations(report: ReplayReport) -> list[str]:
    lines = [_command("notice", each, each.workload, each.message) for each in report.notices]
    for each in report.findings:
        level, title = (
            "error" if each.severity == "break" else "warning",
            f"{each.workload}, container {each.container}",
        )
        lines.append(_command(level, each, title, each.message, each.suggestion, _address(each)))
    return lines
