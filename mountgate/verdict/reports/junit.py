"""Render JUnit XML. A failure is exactly what rejects, and an error what leaves the run open."""

from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from mountgate.text import printable
from mountgate.verdict.reports import summary
from mountgate.verdict.results import Report, Result

_COUNTERS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _tag(result: Result) -> str | None:
    if result.outcome == "passed":
        return None
    return {"rejects": "failure", "leaves-open": "error", None: "skipped"}[result.effect]


def _add_case(suite: Element, result: Result) -> None:
    case = SubElement(suite, "testcase", classname=result.profile, name=printable(result.id))
    case.set("time", f"{result.seconds:.3f}")
    if tag := _tag(result):
        detail = SubElement(case, tag, type=result.cause or result.outcome)
        detail.set("message", printable(summary.sentence(result)))
        rows = [("report", [result.report] * bool(result.report)), *summary.details(result)]
        detail.text = printable(
            "\n".join(f"{label}: {line}" for label, lines in rows for line in lines)
        )


def _suite(report: Report, name: str) -> Element:
    suite = Element("testsuite", name=printable(name), time=f"{report.seconds:.3f}")
    properties = SubElement(suite, "properties")
    facts = [("verdict", report.verdict), ("reason", report.reason)]
    facts += [("conditions", summary.conditions(report))]
    for key, value in (*facts, *(("deleted", path) for path in summary.deleted(report))):
        SubElement(properties, "property", name=key, value=printable(value))
    for result in report.results:
        _add_case(suite, result)
    needed = {"rejected": "failure", "inconclusive": "error"}.get(report.verdict)
    if needed and suite.find(f"testcase/{needed}") is None:
        case = SubElement(suite, "testcase", classname="mountgate", name="verdict")
        SubElement(case, needed, message=printable(report.reason))
    return suite


def document(suites: Iterable[Element]) -> str:
    """Count the cases of these suites, and return them as one file."""
    root = Element("testsuites", name="mountgate")
    for suite in suites:
        suite.set("tests", str(len(suite.findall("testcase"))))
        for counter, tag in _COUNTERS.items():
            suite.set(counter, str(len(suite.findall(f"testcase/{tag}"))))
        root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def render(reports: Sequence[Report], names: Sequence[str] = ()) -> str:
    names = names or [report.implementation for report in reports]
    return document(_suite(report, name) for report, name in zip(reports, names, strict=True))
