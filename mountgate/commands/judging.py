"""Judge an implementation, from a configuration to the summary and the report files."""

import contextlib

from mountgate.plugin import launch
from mountgate.plugin.workers import Workers
from mountgate.run.config import RunConfig
from mountgate.run.progress import live_progress
from mountgate.run.run import Run
from mountgate.verdict import reports
from mountgate.verdict.reports import terminal
from mountgate.verdict.results import Report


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
