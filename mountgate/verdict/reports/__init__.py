"""Show a report in each of its forms. Nothing here judges: `ruling` has done that."""

from mountgate import storage
from mountgate.verdict.options import Outputs
from mountgate.verdict.reports import html, junit
from mountgate.verdict.results import Report


def write(report: Report, outputs: Outputs) -> None:
    """Write the files that --json, --junit and --html ask for."""
    storage.save_all(
        (outputs.json, lambda: storage.as_json(report)),
        (outputs.junit, lambda: junit.render([report], [report.implementation])),
        (outputs.html, lambda: html.render("report.html", report=report)),
    )
