"""Live progress on standard error: a bar on a terminal, a line now and then in a log."""

import sys
from collections import Counter

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mountgate.gate.ledger import Ledger
from mountgate.gate.results import Result

_LINES_IN_A_LOG = 5


class LiveProgress:
    """A pytest plugin."""

    def __init__(self, *, with_tally: bool = True) -> None:
        self._console = Console(file=sys.stderr, markup=False, highlight=False)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
        )
        self._bar = Progress(
            *columns,
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=None)
        self._with_tally = with_tally
        self._counts: Counter[str] = Counter()

    def pytest_plugin_registered(self, plugin: object) -> None:
        if isinstance(plugin, Ledger):
            self._ledger = plugin
            plugin.listeners.append(self._advance)

    def pytest_collection(self) -> None:
        self._bar.start()

    def pytest_unconfigure(self) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def _advance(self, result: Result) -> None:
        self._counts[result.outcome] += 1
        done, total = self._counts.total(), self._ledger.selected
        counts = self._counts.most_common() if self._with_tally else []
        tally = ", ".join(f"{number} {outcome}" for outcome, number in counts)
        self._bar.update(self._task, completed=done, total=total, description=tally)
        step = max(10, -(-total // _LINES_IN_A_LOG))
        if not self._console.is_terminal and done % step == 0 and done < total:
            self._console.print(f"{done}/{total}  {tally}".rstrip())
