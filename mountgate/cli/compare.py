"""mountgate compare"""

from argparse import Namespace

from mountgate.gate import storage
from mountgate.gate.reports import html, terminal
from mountgate.gate.reports.comparison import Comparison
from mountgate.gate.results import Report


def main(options: Namespace) -> int:
    storage.check_distinct(options.reports, [options.markdown, options.html])
    reports = [storage.load(path, Report, "mountgate report") for path in options.reports]
    comparison = Comparison.of(reports, options.reports)
    if options.html:
        storage.save(options.html, html.render_comparison(comparison))
    if options.markdown == "-":
        print(comparison.as_markdown(not options.brief), end="")
        return 0
    if options.markdown:
        storage.save(options.markdown, comparison.as_markdown(not options.brief))
    comparison.show(terminal.console(), not options.brief)
    return 0
