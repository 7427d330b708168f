"""Add groups of options to a subcommand's parser."""

from argparse import ArgumentParser
from collections.abc import Collection

from mountgate.options import Options
from mountgate.run.config import RunConfig


def add(
    parser: ArgumentParser, *groups: type[Options], title: str = "", only: Collection[str] = ()
) -> None:
    """Add the options of these groups, or `only` some flags of them."""
    target = parser.add_argument_group(title) if title else parser
    for group in groups:
        for flag, spec in group.table().items():
            if flag in (only or [flag]):
                target.add_argument(flag, **spec)


def add_run(parser: ArgumentParser, without: Collection[type[Options]] = ()) -> None:
    for title, groups in RunConfig.groups().items():
        add(parser, *(group for group in groups if group not in without), title=title)


def add_keyword(parser: ArgumentParser) -> None:
    help = "select the scenarios whose id or profile matches, as in 'nested and not busy'"
    parser.add_argument("-k", dest="keyword", metavar="EXPR", default="", help=help)
