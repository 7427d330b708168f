"""Name the process and the system call that did what a failure complains of."""

from collections.abc import Sequence

from mountgate.trial.on_trial import NodeOnTrial


def named(nodes: Sequence[NodeOnTrial], failure: BaseException) -> list[str]:
    return []
