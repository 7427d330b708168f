"""Render a report as one self-contained page. It has no script, and lets none run."""

from typing import TYPE_CHECKING

import jinja2

from mountgate import text
from mountgate.verdict.reports import summary
from mountgate.verdict.results import Report

if TYPE_CHECKING:
    from mountgate.verdict.reports.comparison import Comparison

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: text.printable(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"summary": summary, "link": text.link}


def render(report: Report) -> str:
    return _TEMPLATES.get_template("report.html").render(report=report)


def render_comparison(comparison: "Comparison") -> str:
    return _TEMPLATES.get_template("comparison.html").render(comparison=comparison)
