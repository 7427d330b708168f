"""Show progress on standard error: a bar on a terminal, and a line now and then in a log."""

import contextlib
import sys
import time

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from mountgate.text import one_line
from mountgate.verdict.reports import summary, terminal
from mountgate.verdict.results import Result

_SECONDS_BETWEEN_LINES = 15


class ProgressLine(contextlib.AbstractContextManager["ProgressLine"]):
    def __init__(self) -> None:
        self._bar = Progress(
            BarColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=terminal.console(sys.stderr),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", total=None)
        self._started = self._logged = time.monotonic()
        self._has_told = False

    def show(
        self, text: str, done: int = 0, total: int | None = None, *, is_news: bool = False
    ) -> None:
        """What `is_news` gets its line in a log at once."""
        now, text = time.monotonic(), f"{done}/{total}  {text}" if total else text
        if self._bar.console.is_terminal:
            self._bar.update(self._task, completed=done, total=total, description=text)
            self._bar.start()  # Not earlier, since an install may have a bar of its own.
        elif is_news or now - self._logged >= _SECONDS_BETWEEN_LINES:
            self._logged = now
            self._bar.console.print(f"{now - self._started:.0f} s  {text}")

    def tell(self, failure: Result) -> None:
        """Name the first failure while the run goes on. On a terminal it stays, above the bar."""
        if not self._has_told:
            self._has_told = True
            cause = terminal.excerpt(summary.sentence(failure))[:1]
            self._bar.console.print(one_line(f"First failure, in {failure.id}: {''.join(cause)}"))

    def __exit__(self, *_: object) -> None:
        if self._bar.console.is_terminal:
            self._bar.stop()
