"""One self-contained page. It has no script, and its policy would let none run."""

from typing import TYPE_CHECKING

import jinja2

from mountgate.gate.reports import digest, text
from mountgate.gate.results import Report

if TYPE_CHECKING:
    from mountgate.gate.reports.comparison import Comparison

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: text.printable(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"digest": digest, "link": text.link}


def render(report: Report) -> str:
    return _TEMPLATES.get_template("report.html").render(report=report)


def render_comparison(comparison: "Comparison") -> str:
    return _TEMPLATES.get_template("comparison.html").render(comparison=comparison)
