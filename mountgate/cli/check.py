"""mountgate check"""

from argparse import ArgumentParser, Namespace

from mountgate.check import check
from mountgate.cli import EXIT_STATUS, arguments
from mountgate.engine.config import RunConfig
from mountgate.engine.verdict import EXIT_CODES
from mountgate.plugin.workers import Workers


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = EXIT_STATUS
    arguments.add_keyword(parser)
    arguments.add(parser, Workers)
    arguments.add_run(parser)


def main(parsed: Namespace) -> int:
    report = check(RunConfig.from_parsed(parsed), Workers.from_parsed(parsed))
    return EXIT_CODES[report.verdict]
