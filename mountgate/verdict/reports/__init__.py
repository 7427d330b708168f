"""Show a report in each of its forms. Nothing here judges: `ruling` has done that."""

from mountgate import storage
from mountgate.verdict.options import Outputs
from mountgate.verdict.results import Report


def write(report: Report, outputs: Outputs) -> None:
    """Write the files that --json, --junit and --html ask for."""
    if outputs.json:
        storage.save(outputs.json, storage.as_json(report))
    if outputs.junit:
        from mountgate.verdict.reports import junit

        storage.save(outputs.junit, junit.render([report]))
    if outputs.html:
        from mountgate.verdict.reports import html

        storage.save(outputs.html, html.render(report))
