"""mountgate compare"""

from argparse import Namespace

from mountgate.gate import storage
from mountgate.gate.reports import html, terminal
from mountgate.gate.reports.comparison import Comparison
from mountgate.gate.results import MatrixReport, Report


def _columns(path: str) -> list[tuple[str, Report]]:
    """A matrix report has one for each row."""
    what = "mountgate report"
    content = storage.load(path, dict, what)
    if content.get("rows"):
        rows = storage.convert(content, MatrixReport, path, what).rows
        return [(row.row, row.report) for row in rows]
    return [(path, storage.convert(content, Report, path, what))]


def main(options: Namespace) -> int:
    storage.check_distinct(options.reports, [options.markdown, options.html])
    origins, reports = zip(
        *(column for path in options.reports for column in _columns(path)), strict=True
    )
    comparison = Comparison.of(reports, origins)
    if options.html:
        storage.save(options.html, html.render_comparison(comparison))
    if options.markdown == "-":
        print(comparison.as_markdown(not options.brief), end="")
        return 0
    if options.markdown:
        storage.save(options.markdown, comparison.as_markdown(not options.brief))
    comparison.show(terminal.console(), not options.brief)
    return 0
