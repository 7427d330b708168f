"""Judge an implementation, from a configuration to the summary and the report files."""

import contextlib

from mountgate import reports
from mountgate.engine.config import RunConfig
from mountgate.engine.results import Report
from mountgate.engine.run import Run
from mountgate.plugin import launch
from mountgate.plugin.workers import Workers
from mountgate.reports import terminal
from mountgate.reports.progress import live_progress


def check(config: RunConfig, workers: Workers) -> Report:
    run = Run(config.pinned())
    with live_progress(run):
        launch.execute(run, workers)
    report = run.conclude()
    # A full disk under one of the three must not cost the other two.
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(terminal.show, terminal.console(), report)
        afterwards.callback(reports.write, report, config.outputs)
        run.save_baseline()
    return report
