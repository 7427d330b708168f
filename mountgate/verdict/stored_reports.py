"""Read the JSON reports that this release, or an earlier one, has written."""

from msgspec.structs import replace

from mountgate import storage
from mountgate.verdict import ruling
from mountgate.verdict.options import Criteria
from mountgate.verdict.results import MatrixReport, Report

_WHAT = "mountgate report"


def load(path: str) -> list[tuple[str, Report]]:
    """Return a file's reports with their origins. A matrix report has one for each row."""
    content = storage.load(path, _WHAT)
    if isinstance(content, dict) and content.get("rows"):
        rows = storage.convert(content, MatrixReport, path, _WHAT).rows
        return [(row.row, _completed(row.report)) for row in rows]
    return [(path, _completed(storage.convert(content, Report, path, _WHAT)))]


def _completed(report: Report) -> Report:
    """Add `harm` and `effect`, which the first release did not write."""
    for result in report.results:
        if result.data_loss and not result.harm:
            result.harm = ["data-loss"]
    if report.verdict == "accepted" or any(result.effect for result in report.results):
        return report
    criteria = Criteria(level=report.level, allow_skips=report.allow_skips)
    return replace(report, results=[ruling.weigh(result, criteria) for result in report.results])
