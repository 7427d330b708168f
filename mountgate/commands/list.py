"""mountgate list"""

from argparse import ArgumentParser, Namespace

from mountgate.builtin.flaws import FLAWS
from mountgate.commands import arguments
from mountgate.plugin import launch
from mountgate.run.config import OwnScenarios
from mountgate.text import one_line


def add_options(parser: ArgumentParser) -> None:
    arguments.add_keyword(parser)
    arguments.add(parser, OwnScenarios)
    parser.add_argument(
        "--flaws",
        action="store_true",
        help="list the deliberate bugs that --sut reference+FLAW can add, and not the scenarios",
    )


def main(parsed: Namespace) -> int:
    if parsed.flaws:
        width = max(map(len, FLAWS))
        for name, flaw in FLAWS.items():
            summary = " ".join((flaw.__doc__ or "").partition("\n\n")[0].split())
            print(f"{name:<{width}}  {summary}")
        return 0
    catalogue = launch.catalogue(parsed.keyword, OwnScenarios.from_parsed(parsed))
    width = max((len(scenario.id) for scenario in catalogue), default=0)
    for scenario in catalogue:
        columns = f"{scenario.id:<{width}}  {scenario.profile:<8}  {scenario.level:<6}"
        print(one_line(f"{columns}  {scenario.claim}"))
    return 0
