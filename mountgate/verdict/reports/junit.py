"""Render JUnit XML. A failure is exactly what rejects, and an error what leaves the run open."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from mountgate.text import printable
from mountgate.verdict.reports import summary
from mountgate.verdict.results import Report, Result

Tag = Literal["failure", "error", "skipped", "system-out"]

_COUNTERS: dict[str, Tag] = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_TAGS: dict[str | None, Tag] = {"rejects": "failure", "leaves-open": "error", None: "skipped"}


class JunitCase(NamedTuple):
    """One without a `tag` has simply passed."""

    classname: str
    name: str
    tag: Tag | None = None
    message: str = ""
    type: str = ""
    text: str = ""
    seconds: float | None = None


class JunitSuite(NamedTuple):
    name: str
    cases: Sequence[JunitCase]
    properties: Sequence[tuple[str, str]] = ()
    seconds: float | None = None


def _add(parent: Element, tag: str, seconds: float | None = None, **attributes: str) -> Element:
    if seconds is not None:
        attributes["time"] = f"{seconds:.3f}"
    return SubElement(parent, tag, {key: printable(value) for key, value in attributes.items()})


def document(suites: Iterable[JunitSuite]) -> str:
    root = Element("testsuites", name="mountgate")
    for suite in suites:
        tags = [case.tag for case in suite.cases]
        counts = {counter: str(tags.count(tag)) for counter, tag in _COUNTERS.items()}
        top = _add(
            root, "testsuite", suite.seconds, name=suite.name, tests=str(len(tags)), **counts
        )
        if suite.properties:
            properties = _add(top, "properties")
            for key, value in suite.properties:
                _add(properties, "property", name=key, value=value)
        for case in suite.cases:
            element = _add(top, "testcase", case.seconds, classname=case.classname, name=case.name)
            if case.tag:
                given = {"type": case.type, "message": case.message}
                detail = _add(element, case.tag, None, **{k: v for k, v in given.items() if v})
                detail.text = printable(case.text)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def _case(result: Result) -> JunitCase:
    rows = [("report", result.report.splitlines()), *summary.details(result)]
    return JunitCase(
        result.profile,
        result.id,
        None if result.outcome == "passed" else _TAGS[result.effect],
        summary.sentence(result),
        result.cause or result.outcome,
        "\n".join(f"{label}: {line}" for label, lines in rows for line in lines),
        result.seconds,
    )


def _suite(report: Report, name: str) -> JunitSuite:
    cases = [*map(_case, report.results)]
    needed: Tag = "failure" if report.verdict == "rejected" else "error"
    if report.verdict != "accepted" and all(case.tag != needed for case in cases):
        cases.append(JunitCase("mountgate", "verdict", needed, report.reason))
    properties = [
        ("verdict", report.verdict),
        ("reason", report.reason),
        ("conditions", summary.conditions(report)),
        *(("deleted", path) for path in summary.deleted(report)),
    ]
    return JunitSuite(name, cases, properties, report.seconds)


def render(reports: Sequence[Report], names: Sequence[str] = ()) -> str:
    names = names or [report.implementation for report in reports]
    return document(_suite(report, name) for report, name in zip(reports, names, strict=True))
