"""A filesystem that belongs to the node, and to no pod."""

from mountgate.node.planting import operations as op

NAME, DATA = "theirs", b"the node's own"
"""The one file on it."""


def planting(path: str, flags: int = 0) -> list[op.Operation]:
    return [op.disk(path, flags=flags), op.WriteFile(f"{path}/{NAME}", DATA)]
