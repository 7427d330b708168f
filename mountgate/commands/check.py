"""mountgate check"""

from argparse import ArgumentParser, Namespace

from mountgate.commands import arguments
from mountgate.commands.judging import check
from mountgate.commands.main import EXIT_STATUS
from mountgate.plugin.workers import Workers
from mountgate.run.config import RunConfig
from mountgate.verdict.ruling import EXIT_CODES


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = EXIT_STATUS
    arguments.add_keyword(parser)
    arguments.add(parser, Workers)
    arguments.add_run(parser)


def main(parsed: Namespace) -> int:
    report = check(RunConfig.from_parsed(parsed), Workers.from_parsed(parsed))
    return EXIT_CODES[report.verdict]
