"""Render a replay for other programs: GitHub's annotations, SARIF and JUnit."""

import hashlib
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from mountgate import __version__, storage
from mountgate.commands.replay.findings import KINDS, WARNINGS, Notice, ReplayFinding, ReplayReport
from mountgate.commands.replay.inputs import STDIN
from mountgate.kube.manifest.located import Location
from mountgate.text import one_line, printable
from mountgate.verdict.reports import junit

_LEVELS = {"break": "error", "warning": "warning"}


def _source(about: ReplayFinding | Notice) -> tuple[str, int]:
    """Return a file that exists. The lines of Helm's output are not those of its template."""
    if about.template and about.file == STDIN:
        return about.template, 1
    return about.file, about.line


def _escaped(text: str, special: str = "[%]") -> str:
    return re.sub(special, lambda found: f"%{ord(found[0]):02X}", one_line(text))


def _command(level: str, about: ReplayFinding | Notice, title: str, *lines: str) -> str:
    file, line = _source(about)
    properties = f"file={_escaped(file, '[%:,]')},line={line},title={_escaped(title, '[%:,]')}"
    return f"::{level} {properties}::" + "%0A".join(map(_escaped, lines))


def annotations(report: ReplayReport, is_verbose: bool) -> Iterator[str]:
    """GitHub shows only ten of a level, so the worst come first."""
    for error in report.errors:
        yield _command("error", error, error.workload or "mountgate replay", error.message)
    for each in report.worst_first():
        title = f"{each.workload}, container {each.container}"
        lines = each.sentence, each.suggestion, each.address
        yield _command(_LEVELS[each.severity], each, title, *lines)
    for notice in sorted(report.shown_notices(is_verbose), key=lambda notice: notice.kind):
        yield _command("notice", notice, notice.workload, notice.message)


def _located(about: ReplayFinding | Notice, level: str, text: str) -> dict[str, object]:
    file, line = _source(about)
    path = Path(os.path.abspath(file))
    is_here = path.is_relative_to(Path.cwd())
    uri = urllib.parse.quote(str(path.relative_to(Path.cwd()))) if is_here else path.as_uri()
    where = {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}
    return {
        "level": level,
        "message": {"text": printable(text)},
        "locations": [{"physicalLocation": where}],
    }


def _result(finding: ReplayFinding) -> dict[str, object]:
    where = f"{finding.workload}, container {finding.container}"
    text = f"{where}: {finding.sentence} {finding.suggestion}"
    identity = repr((finding.kind, finding.workload, finding.container, finding.path))
    return _located(finding, _LEVELS[finding.severity], text) | {
        "ruleId": finding.kind,
        "ruleIndex": [*KINDS].index(finding.kind),
        "occurrenceCount": finding.count,
        "partialFingerprints": {"mountgate/v1": hashlib.sha256(identity.encode()).hexdigest()},
        "properties": {"report": finding.address},
    }


def sarif(report: ReplayReport) -> str:
    """Accepted findings are left out, since GitHub would raise an alert for them all the same."""
    rules = [
        {
            "id": kind,
            "shortDescription": {"text": words},
            "defaultConfiguration": {"level": "warning" if kind in WARNINGS else "error"},
        }
        for kind, words in KINDS.items()
    ]
    notices = [_located(each, "error", each.message) for each in report.errors]
    notices += [_located(each, "note", each.message) for each in report.shown_notices()]
    run = {
        "tool": {"driver": {"name": "mountgate", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not report.errors, "toolExecutionNotifications": notices}
        ],
        "results": [_result(each) for each in report.worst_first()],
    }
    return storage.as_json({"version": "2.1.0", "runs": [run]})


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
