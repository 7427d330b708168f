"""mountgate check"""

import contextlib
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from mountgate.commands import arguments
from mountgate.commands.main import EXIT_STATUS
from mountgate.errors import UsageError
from mountgate.plugin import launch
from mountgate.plugin.workers import Workers
from mountgate.run.config import RunConfig
from mountgate.run.last_failed import LastFailed
from mountgate.run.run import Run
from mountgate.verdict import reports
from mountgate.verdict.reports import terminal
from mountgate.verdict.reports.progress import ProgressLine
from mountgate.verdict.results import Report
from mountgate.verdict.ruling import EXIT_CODES


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = EXIT_STATUS
    arguments.add_keyword(parser)
    parser.add_argument(
        "-x", "--exitfirst", action="store_true", help="stop at the first failure that rejects"
    )
    parser.add_argument(
        "--lf",
        "--last-failed",
        action="store_true",
        help="run only the scenarios that this subject failed before, in this directory",
    )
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
    config = RunConfig.from_parsed(parsed)
    if parsed.exitfirst and config.criteria.update_baseline:
        raise UsageError("--update-baseline records every failure, so it cannot stop at one (-x).")
    memory = LastFailed(config)
    last_failed = memory.read() if parsed.lf else None
    config = replace(config, exit_first=parsed.exitfirst, last_failed=last_failed)
    report = check(config, Workers.from_parsed(parsed))
    memory.update(report.results)
    return EXIT_CODES[report.verdict]
