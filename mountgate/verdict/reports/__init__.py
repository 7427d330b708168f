"""Show a report in each of its forms. Nothing here judges: `ruling` has done that."""

from mountgate import storage
from mountgate.verdict.options import Outputs
from mountgate.verdict.results import Report


def write(report: Report, outputs: Outputs) -> None:
    """Write the files that --json, --junit and --html ask for."""

    def as_junit() -> str:
        from mountgate.verdict.reports import junit

        return junit.render([report])

    def as_html() -> str:
        from mountgate.verdict.reports import html

        return html.render(report)

    storage.save_all(
        (outputs.json, lambda: storage.as_json(report)),
        (outputs.junit, as_junit),
        (outputs.html, as_html),
    )
