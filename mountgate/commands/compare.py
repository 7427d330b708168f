"""mountgate compare"""

from argparse import ArgumentParser, Namespace

from mountgate import storage
from mountgate.verdict import stored_reports
from mountgate.verdict.reports import html, terminal
from mountgate.verdict.reports.comparison import Comparison


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("reports", metavar="REPORT", nargs="+", help="a file that --json wrote")
    parser.add_argument("--markdown", metavar="FILE", help="write the table as Markdown")
    parser.add_argument("--html", metavar="FILE", help="write the table as one HTML page")
    parser.add_argument(
        "--brief", action="store_true", help="leave out the scenarios that passed in every run"
    )


def main(parsed: Namespace) -> int:
    storage.check_outputs(parsed.markdown, parsed.html, read=parsed.reports)
    origins, reports = zip(
        *(column for path in parsed.reports for column in stored_reports.load(path)), strict=True
    )
    comparison = Comparison.of(reports, origins)
    storage.save_all(
        (parsed.html, lambda: html.render_comparison(comparison)),
        (parsed.markdown, lambda: comparison.as_markdown(not parsed.brief)),
    )
    comparison.show(terminal.console(), not parsed.brief)
    return 0
