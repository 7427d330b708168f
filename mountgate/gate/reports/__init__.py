"""A report in each of its forms."""

from argparse import Namespace

from mountgate.gate import storage
from mountgate.gate.results import Report


def write(report: Report, options: Namespace) -> None:
    """Write the files that --json, --junit and --html ask for."""
    if options.json:
        storage.save(options.json, storage.as_json(report))
    if options.junit:
        from mountgate.gate.reports import junit

        storage.save(options.junit, junit.render([report]))
    if options.html:
        from mountgate.gate.reports import html

        storage.save(options.html, html.render(report))
