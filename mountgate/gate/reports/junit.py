"""JUnit XML. A failure here is exactly what rejects, and an error what leaves the run open."""

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from mountgate.gate.reports import digest
from mountgate.gate.reports.text import printable
from mountgate.gate.results import Report, Result

_COUNTERS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _tag(result: Result, report: Report) -> str | None:
    if result.outcome == "passed":
        return None
    if result.outcome == "unexpected-pass" or (result.is_failure and result.decides(report.level)):
        return "failure"
    blocking = result.outcome == "error" or (result.outcome == "skipped" and not report.allow_skips)
    return "error" if blocking and result.decides(report.level) else "skipped"


def _add_case(suite: Element, result: Result, report: Report) -> None:
    case = SubElement(suite, "testcase", classname=result.profile, name=printable(result.id))
    case.set("time", f"{result.seconds:.3f}")
    if tag := _tag(result, report):
        detail = SubElement(case, tag, type=result.cause or result.outcome)
        detail.set("message", printable(digest.sentence(result)))
        rows = [("report", [result.report] * bool(result.report)), *digest.details(result)]
        detail.text = printable(
            "\n".join(f"{label}: {line}" for label, lines in rows for line in lines)
        )


def _suite(report: Report, name: str) -> Element:
    suite = Element("testsuite", name=printable(name), time=f"{report.seconds:.3f}")
    properties = SubElement(suite, "properties")
    for key, value in {"verdict": report.verdict, "conditions": digest.conditions(report)}.items():
        SubElement(properties, "property", name=key, value=printable(value))
    for result in report.results:
        _add_case(suite, result, report)
    needed = {"rejected": "failure", "inconclusive": "error"}.get(report.verdict)
    if needed and suite.find(f"testcase/{needed}") is None:
        case = SubElement(suite, "testcase", classname="mountgate", name="verdict")
        SubElement(case, needed, message=printable(report.reason))
    suite.set("tests", str(len(suite.findall("testcase"))))
    for counter, tag in _COUNTERS.items():
        suite.set(counter, str(len(suite.findall(f"testcase/{tag}"))))
    return suite


def render(reports: Sequence[Report], names: Sequence[str] = ()) -> str:
    root = Element("testsuites", name="mountgate")
    names = names or [report.implementation for report in reports]
    root.extend(_suite(report, name) for report, name in zip(reports, names, strict=True))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]
