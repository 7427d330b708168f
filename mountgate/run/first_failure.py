"""Name the first failure that rejects a run, while the run goes on."""

from typing import Self

from mountgate.text import one_line
from mountgate.verdict.reports import summary
from mountgate.verdict.reports.progress import ProgressLine
from mountgate.verdict.results import Result

_LONGEST = 400


class ProgressWithFirstFailure(ProgressLine):
    _has_told = False

    def __enter__(self) -> Self:
        return self

    def tell(self, failure: Result) -> None:
        """On a terminal the line goes above the bar, and stays."""
        if not self._has_told:
            self._has_told = True
            cause = summary.sentence(failure).partition("\n")[0]
            cause = cause if len(cause) <= _LONGEST else f"{cause[:_LONGEST]}…"
            self._bar.console.print(one_line(f"First failure, in {failure.id}: {cause}"))
