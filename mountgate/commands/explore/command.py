"""mountgate explore"""

from argparse import ArgumentParser, Namespace

from mountgate import storage
from mountgate.commands import arguments
from mountgate.commands.explore import output
from mountgate.commands.explore.session import SearchLimits, explore
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.verdict.options import Criteria, Outputs
from mountgate.verdict.reports import terminal


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "exit status: 0 nothing found, 1 a failure was found, 2 wrong usage, 3 inconclusive"
    )
    arguments.add(parser, SearchLimits)
    shared = ("--baseline", "--allow-skips", "--json", "--reproducers")
    arguments.add(parser, Criteria, Outputs, only=shared)
    arguments.add_run(parser, without=(OwnScenarios, Criteria, Outputs))


def main(parsed: Namespace) -> int:
    config = RunConfig.from_parsed(parsed)
    report = explore(config, SearchLimits.from_parsed(parsed))
    try:
        storage.save_all((config.outputs.json, lambda: storage.as_json(report)))
    finally:
        output.show(terminal.console(), report)
    return report.exit_status
