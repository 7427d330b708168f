"""Render JUnit XML. A failure is exactly what rejects, and an error what leaves the run open."""

from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from mountgate.text import printable
from mountgate.verdict.reports import summary
from mountgate.verdict.results import Report, Result

_COUNTERS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_TAGS = {"rejects": "failure", "leaves-open": "error", None: "skipped"}


def add_case(
    suite: Element, classname: str, name: str, tag: str = "", text: str = "", **details: str
) -> Element:
    """One without a `tag` has simply passed. `details` are the attributes of that tag."""
    case = SubElement(suite, "testcase", classname=printable(classname), name=printable(name))
    if tag:
        attributes = {key: printable(value) for key, value in details.items()}
        SubElement(case, tag, attributes).text = printable(text)
    return case


def _add_result(suite: Element, result: Result) -> None:
    tag = "" if result.outcome == "passed" else _TAGS[result.effect]
    rows = [("report", result.report.splitlines()), *summary.details(result)]
    text = "\n".join(f"{label}: {line}" for label, lines in rows for line in lines)
    details = {"type": result.cause or result.outcome, "message": summary.sentence(result)}
    case = add_case(suite, result.profile, result.id, tag, text, **details)
    case.set("time", f"{result.seconds:.3f}")


def _suite(report: Report, name: str) -> Element:
    suite = Element("testsuite", name=printable(name), time=f"{report.seconds:.3f}")
    properties = SubElement(suite, "properties")
    facts = [("verdict", report.verdict), ("reason", report.reason)]
    facts += [("conditions", summary.conditions(report))]
    facts += [("advice", report.advice)] if report.advice else []
    for key, value in (*facts, *(("deleted", path) for path in summary.deleted(report))):
        SubElement(properties, "property", name=key, value=printable(value))
    for result in report.results:
        _add_result(suite, result)
    needed = {"rejected": "failure", "inconclusive": "error"}.get(report.verdict)
    if needed and suite.find(f"testcase/{needed}") is None:
        add_case(suite, "mountgate", "verdict", needed, message=report.reason)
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


def render(reports: Sequence[Report], names: Sequence[str]) -> str:
    return document(_suite(report, name) for report, name in zip(reports, names, strict=True))
