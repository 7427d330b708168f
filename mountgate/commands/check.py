"""mountgate check"""

import contextlib
from argparse import ArgumentParser, Namespace

from mountgate.commands import arguments
from mountgate.commands.main import EXIT_STATUS
from mountgate.plugin import launch
from mountgate.plugin.workers import Workers
from mountgate.run.config import RunConfig
from mountgate.run.run import Run
from mountgate.verdict import reports
from mountgate.verdict.reports import terminal
from mountgate.verdict.reports.progress import ProgressLine
from mountgate.verdict.results import Report
from mountgate.verdict.ruling import EXIT_CODES


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = EXIT_STATUS
    arguments.add_keyword(parser)
    arguments.add(parser, Workers)
    arguments.add_run(parser)


def check(config: RunConfig, workers: Workers) -> Report:
    """Run the scenarios, and give every report that is asked for."""
    with ProgressLine() as progress:
        launch.execute(run := Run(config.pinned(), progress), workers)
    report = run.conclude()
    # A full disk under one of the three must not cost the other two.
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(terminal.show, terminal.console(), report)
        afterwards.callback(reports.write, report, config.outputs)
        run.save_baseline()
    return report


def main(parsed: Namespace) -> int:
    report = check(RunConfig.from_parsed(parsed), Workers.from_parsed(parsed))
    return EXIT_CODES[report.verdict]
