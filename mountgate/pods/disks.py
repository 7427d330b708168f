"""Mount a filesystem that belongs to the node, and to no pod. This runs inside the node."""

from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply

NAME, DATA = "theirs", b"the node's own"
"""The one file on it."""


def mount(path: str, flags: int = 0) -> None:
    apply(op.disk(path, flags=flags), op.WriteFile(f"{path}/{NAME}", DATA))
