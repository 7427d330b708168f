"""mountgate compare"""

from argparse import ArgumentParser, Namespace

from mountgate import storage
from mountgate.verdict import stored_reports
from mountgate.verdict.reports import html, terminal
from mountgate.verdict.reports.comparison import Comparison


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("reports", metavar="REPORT", nargs="+")
    parser.add_argument("--markdown", metavar="FILE", help="write it as Markdown")
    parser.add_argument("--html", metavar="FILE", help="write it as one HTML page")
    parser.add_argument("--brief", action="store_true", help="leave out what passed everywhere")


def main(parsed: Namespace) -> int:
    storage.check_distinct(parsed.reports, [parsed.markdown, parsed.html])
    origins, reports = zip(
        *(column for path in parsed.reports for column in stored_reports.load(path)), strict=True
    )
    comparison = Comparison.of(reports, origins)
    if parsed.html:
        storage.save(parsed.html, html.render_comparison(comparison))
    if parsed.markdown:
        storage.save(parsed.markdown, comparison.as_markdown(not parsed.brief))
    comparison.show(terminal.console(), not parsed.brief)
    return 0
