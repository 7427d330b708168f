"""Show live progress on standard error: a bar on a terminal, a line now and then in a log."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mountgate.run.run import Run
from mountgate.verdict.reports import terminal
from mountgate.verdict.results import Result

_LINES_IN_A_LOG = 5


@contextlib.contextmanager
def live_progress(run: Run, *, with_tally: bool = True) -> Iterator[None]:
    console, counts = terminal.console(sys.stderr), Counter[str]()
    bar = Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("", total=None)

    def advance(result: Result, total: int) -> None:
        if console.is_terminal:
            bar.start()  # Not earlier, since an install may have a bar of its own.
        counts[result.outcome] += 1
        done, shown = counts.total(), counts.most_common() if with_tally else []
        tally = ", ".join(f"{number} {outcome}" for outcome, number in shown)
        bar.update(task, completed=done, total=total, description=tally)
        step = max(10, -(-total // _LINES_IN_A_LOG))
        if not console.is_terminal and done % step == 0 and done < total:
            console.print(f"{done}/{total}  {tally}".rstrip())

    run.listeners.append(advance)
    try:
        yield
    finally:
        if console.is_terminal:
            bar.stop()
