"""mountgate shell"""

from argparse import ArgumentParser, Namespace

from mountgate.cli import arguments
from mountgate.engine.config import Criteria, Outputs, RunConfig
from mountgate.shell import scenario


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="an id from `mountgate list`")
    arguments.add_run(parser, without=(Criteria, Outputs))


def main(parsed: Namespace) -> int:
    config = RunConfig.from_parsed(parsed).pinned()
    scenario.stop_in(scenario.find(parsed.scenario, config.own_scenarios), config)
    return 0
