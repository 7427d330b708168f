"""Render a replay for other programs: GitHub's annotations and JUnit."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from mountgate.commands.replay.findings import Notice, ReplayFinding, ReplayReport
from mountgate.commands.replay.inputs.reading import STDIN
from mountgate.kube.manifest.located import Location
from mountgate.text import one_line
from mountgate.verdict.reports import junit

LEVELS = {"break": "error", "warning": "warning"}


def source_of(about: ReplayFinding | Notice) -> tuple[str, int]:
    """Return a file that exists. The lines of Helm's output are not those of its template."""
    if about.template and about.file == STDIN:
        return about.template, 1
    return about.file, about.line


def _escaped(text: str, special: str = "[%]") -> str:
    return re.sub(special, lambda found: f"%{ord(found[0]):02X}", one_line(text))


def _command(level: str, about: ReplayFinding | Notice, title: str, *lines: str) -> str:
    file, line = source_of(about)
    properties = f"file={_escaped(file, '[%:,]')},line={line},title={_escaped(title, '[%:,]')}"
    return f"::{level} {properties}::" + "%0A".join(map(_escaped, lines))


def annotations(report: ReplayReport, is_verbose: bool) -> Iterator[str]:
    """GitHub shows only ten of a level, so the worst come first."""
    for error in report.errors:
        yield _command("error", error, error.workload or "mountgate replay", error.message)
    for each in report.worst_first():
        lines = each.sentence, each.suggestion, each.address
        yield _command(LEVELS[each.severity], each, each.subject, *lines)
    for notice in sorted(report.shown_notices(is_verbose), key=lambda notice: notice.kind):
        yield _command("notice", notice, notice.workload, notice.message)


def junit_xml(
    report: ReplayReport, replayed: Iterable[tuple[str, Location]], fail_on_warning: bool
) -> str:
    """Each finding is a case, and so is each workload that has none."""
    suite = Element("testsuite", name="mountgate replay")
    for each in report.worst_first():
        file, message = each.template or each.file, each.sentence
        name = f"{each.workload} {each.container} {each.kind} {each.path}"
        text = f"{each.place}: {message}\n{each.suggestion}\n{each.address}"
        if each.severity == "break" or fail_on_warning:
            junit.add_case(suite, file, name, "failure", text, type=each.kind, message=message)
        else:
            junit.add_case(suite, file, name, "system-out", text)
    for notice in (*report.errors, *report.shown_notices()):
        name = f"{notice.workload} line {notice.line}".lstrip()
        tag = "skipped" if notice.kind == "passed-over" else "error"
        junit.add_case(suite, notice.template or notice.file, name, tag, message=notice.message)
    faulty = {(each.workload, each.file) for each in report.findings}
    for title, place in replayed:
        if (title, place.file) not in faulty:
            junit.add_case(suite, place.template or place.file, title)
    return junit.document([suite])
