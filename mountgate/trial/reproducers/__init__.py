"""Write a script that shows a failure without mountgate."""

from collections.abc import Sequence

import msgspec

from mountgate.trial.on_trial import NodeOnTrial
from mountgate.trial.pool import Pool


class Reproducer(msgspec.Struct):
    text: str = ""
    why_none: str = ""


def written(nodes: Sequence[NodeOnTrial], failure: Exception, pool: Pool) -> Reproducer:
    return Reproducer(why_none="There is none for this kind of scenario.")
