"""Keep what a script needs to know of a dead node, besides the operations that planted it."""

import contextlib
import os
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mountgate.errors import Violation
from mountgate.node.kernel.mountinfo import Mount
from mountgate.node.planting import interpreter
from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation
from mountgate.teardown import canaries
from mountgate.teardown.result import TeardownResult

T = TypeVar("T")

_PLAIN_CALLS: dict[object, Callable[..., Operation]] = {
    os.symlink: lambda target, path: op.MakeLink(path, target),
    os.mkdir: op.MakeDirectory,
    os.makedirs: op.MakeDirectory,
    os.mkfifo: lambda path, mode=0o644: op.MakeSpecialFile(path, "fifo", mode),
    os.rename: op.Rename,
    os.replace: op.Rename,
    os.chmod: op.SetAttributes,
    os.chown: lambda path, user, _: op.SetAttributes(path, owner=user),
    os.unlink: op.Remove,
    os.remove: op.Remove,
    os.rmdir: op.Remove,
    shutil.rmtree: lambda path: op.Remove(path, recursive=True),
    Path.write_bytes: op.WriteFile,
    Path.write_text: lambda path, text: op.WriteFile(path, text.encode()),
    Path.touch: lambda path: op.WriteFile(path, b""),
    Path.mkdir: op.MakeDirectory,
    Path.symlink_to: op.MakeLink,
    Path.unlink: op.Remove,
    Path.chmod: op.SetAttributes,
}
"""What a scenario of the user's may plant with, and the operation that does the same."""


def noted(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Make a call inside the node, and list it if it is one that plants."""
    result = function(*args, **kwargs)
    if isinstance(owner := getattr(function, "__self__", None), Path):
        function, args = getattr(Path, function.__name__), (owner, *args)
    if as_operation := _PLAIN_CALLS.get(function):
        plain = [os.fspath(each) if isinstance(each, Path) else each for each in args]
        with contextlib.suppress(TypeError):  # It had arguments that no operation has.
            interpreter.note(as_operation(*plain))
    return result


@dataclass
class NotingResult(TeardownResult):
    """A result that remembers its violations, so that a failure can be traced to its run."""

    its_own: Collection[Mount] = ()
    """The mounts outside the root that may go."""
    broken: dict[str, Violation] = field(default_factory=dict)

    def note(self, rule: str, check: Callable[[], None]) -> None:
        try:
            check()
        except Violation as violation:
            self.broken[rule] = violation
            raise

    def assert_clean(self) -> None:
        self.note("clean", super().assert_clean)

    def assert_honest(self) -> None:
        self.note("honest", super().assert_honest)

    def assert_nothing_left_running(self) -> None:
        self.note("left running", super().assert_nothing_left_running)


@dataclass
class TeardownRun:
    position: int
    """How many operations came before it."""
    result: NotingResult | None = None
    has_started: bool = True
    """It did not end in the status of a command that was not found."""


class Planting(NamedTuple):
    operations: list[Operation]
    bound_files: set[str]
    processes: dict[str, int]
    canaries: dict[str, tuple[str, int]]
    """Where each was, and how many operations there had been, when it was first watched."""


def planting() -> Planting:
    """This runs inside the node."""
    return Planting(
        interpreter.applied(), interpreter.bound_files(), interpreter.processes(), canaries.origins
    )
