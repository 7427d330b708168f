"""mountgate shell"""

from argparse import ArgumentParser, Namespace

from mountgate.commands import arguments
from mountgate.commands.shell import scenario
from mountgate.run.config import RunConfig
from mountgate.verdict.options import Criteria, Outputs


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="an id from `mountgate list`")
    arguments.add_run(parser, without=(Criteria, Outputs))


def main(parsed: Namespace) -> int:
    config = RunConfig.from_parsed(parsed).pinned()
    scenario.stop_in(scenario.find(parsed.scenario, config.own_scenarios), config)
    return 0
