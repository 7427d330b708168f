"""Note how a scenario has watched a subject. One that has missed some states does not pass."""

from typing import TYPE_CHECKING

from mountgate.errors import Unavailable
from mountgate.verdict.results import Method

if TYPE_CHECKING:
    from mountgate.pods.node import Node

_OWN_CALLS = (
    "No system call was seen to make its changes. Have the command itself make them, or a child "
    "of it, as a 64-bit program and without io_uring."
)


def note(node: "Node", method: Method) -> None:
    """Steps that are seen later do not make up for those that were missed."""
    if node.method in (None, "stepping"):
        node.method = method


def require_every_state(node: "Node", *, is_stepped: bool = False) -> None:
    """Raise Unavailable if states went unseen. A race only samples them, so it can only fail.

    `is_stepped` is for a CSI plugin, which has a stepper apart from the node's.
    """
    if node.method in (None, "stepping"):
        return
    if is_stepped or node.machine.stepping:
        raise Unavailable("stepping", "a view of the subject's steps", _OWN_CALLS)
    if node.machine.surroundings.no_stepping:
        raise Unavailable("stepping", "stepping", "Run it without --no-stepping.")
    raise Unavailable("stepping", "stepping")
