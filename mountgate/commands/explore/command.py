"""mountgate explore"""

import contextlib
from argparse import ArgumentParser, Namespace

from mountgate import storage
from mountgate.commands import arguments
from mountgate.commands.explore import output
from mountgate.commands.explore.session import Limits, explore
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.verdict.options import Criteria, Outputs
from mountgate.verdict.reports import terminal


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = "exit status: 0 nothing found, 1 a failure, 2 wrong usage, 3 inconclusive"
    arguments.add(parser, Limits)
    arguments.add(parser, Criteria, Outputs, only=("--baseline", "--allow-skips", "--json"))
    arguments.add_run(parser, without=(OwnScenarios, Criteria, Outputs))


def main(parsed: Namespace) -> int:
    config = RunConfig.from_parsed(parsed)
    report = explore(config, Limits.from_parsed(parsed))
    with contextlib.ExitStack() as afterwards:  # A full disk under one must not cost the other.
        afterwards.callback(output.show, terminal.console(), report)
        if config.outputs.json:
            storage.save(config.outputs.json, storage.as_json(report))
    return report.exit_status
