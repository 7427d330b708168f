"""Render a replay as SARIF 2.1.0, with every field that GitHub's code scanning requires."""

import hashlib
import os
import urllib.parse
from pathlib import Path

from mountgate import __version__, storage
from mountgate.commands.replay.findings import Notice, ReplayFinding, ReplayReport
from mountgate.commands.replay.formats import LEVELS, source_of
from mountgate.commands.replay.kinds import KINDS, WARNINGS, FindingKind
from mountgate.text import printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def _message(level: str, text: str) -> dict[str, object]:
    """In SARIF a brace starts a placeholder, and a bracket a link."""
    escapes = {"{": "{{", "}": "}}", "[": r"\[", "]": r"\]"}
    return {"level": level, "message": {"text": printable(text).translate(str.maketrans(escapes))}}


def _located(about: ReplayFinding | Notice, level: str, text: str) -> dict[str, object]:
    file, line = source_of(about)
    path = Path(os.path.abspath(file))
    is_here = path.is_relative_to(Path.cwd())
    uri = urllib.parse.quote(str(path.relative_to(Path.cwd()))) if is_here else path.as_uri()
    whole_line = {"startLine": line, "startColumn": 1, "endLine": line + 1, "endColumn": 1}
    where = {"artifactLocation": {"uri": uri}, "region": whole_line}
    return _message(level, text) | {"locations": [{"physicalLocation": where}]}


def _result(finding: ReplayFinding) -> dict[str, object]:
    text = f"{finding.subject}: {finding.sentence} {finding.suggestion}"
    identity = repr((finding.kind, finding.workload, finding.container, finding.path))
    return _located(finding, LEVELS[finding.severity], text) | {
        "ruleId": finding.kind,
        "ruleIndex": [*KINDS].index(finding.kind),
        "occurrenceCount": finding.count,
        "partialFingerprints": {"mountgate/v1": hashlib.sha256(identity.encode()).hexdigest()},
        "properties": {"report": finding.address},
    }


def _rule(name: str, kind: FindingKind) -> dict[str, object]:
    return {
        "id": name,
        "shortDescription": {"text": kind.summary},
        "fullDescription": {"text": f"{kind.summary} {kind.help}"},
        "help": {"text": f"{kind.help} To accept it, add the annotation mountgate/ignore: {name}"},
        "defaultConfiguration": {"level": "warning" if name in WARNINGS else "error"},
    }


def document(report: ReplayReport) -> str:
    """Accepted findings are left out, since GitHub would raise an alert for them all the same."""
    rules = [_rule(name, kind) for name, kind in KINDS.items()]
    notices = [_located(each, "error", each.message) for each in report.errors]
    notices += [_located(each, "note", each.message) for each in report.shown_notices()]
    if report.without_images:
        notices.append(_message("note", report.without_images))
    run = {
        "tool": {"driver": {"name": "mountgate", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not report.errors, "toolExecutionNotifications": notices}
        ],
        "results": [_result(each) for each in report.worst_first()],
    }
    return storage.as_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})
