"""mountgate compare"""

from argparse import ArgumentParser, Namespace
from collections import Counter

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
    columns = [column for path in parsed.reports for column in stored_reports.load(path)]
    # Columns go by implementation, and by origin too where that would be ambiguous.
    uses = Counter(report.implementation for _, report in columns)
    names = [
        report.implementation + (f" ({origin})" if uses[report.implementation] > 1 else "")
        for origin, report in columns
    ]
    comparison = Comparison(names, [report for _, report in columns])
    storage.save_all(
        (parsed.html, lambda: html.render("comparison.html", comparison=comparison)),
        (parsed.markdown, lambda: comparison.as_markdown(not parsed.brief)),
    )
    comparison.show(terminal.console(), not parsed.brief)
    return 0
