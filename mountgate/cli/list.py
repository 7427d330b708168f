"""mountgate list"""

from argparse import Namespace

from mountgate.builtin.flaws import FLAWS
from mountgate.gate import runner


def main(options: Namespace) -> int:
    if options.flaws:
        width = max(map(len, FLAWS))
        for name, flaw in FLAWS.items():
            print(f"{name:<{width}}  {flaw.__doc__}")
        return 0
    catalogue = runner.catalogue(options.keyword)
    width = max((len(scenario.id) for scenario in catalogue), default=0)
    for scenario in catalogue:
        print(
            f"{scenario.id:<{width}}  {scenario.profile:<8}  {scenario.level:<6}  {scenario.claim}"
        )
    return 0
