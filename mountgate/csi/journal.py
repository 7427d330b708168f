"""What has been done to a CSI plugin's node, in order. A reproducer is printed from it.

It is kept in the node's init, beside the list of planting's operations, and has those too.
"""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from mountgate.csi.signs import Sign
from mountgate.errors import SetupError, SubjectFailure
from mountgate.node.planting import interpreter
from mountgate.node.planting.operations import Operation
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.stepping.plan import Fault

F = TypeVar("F", bound=SubjectFailure)


class Sent(NamedTuple):
    """A call as it was on the wire."""

    tag: int
    body: bytes
    seconds: float
    code: str = ""
    """Empty if its answer was not waited for."""
    reply: bytes = b""
    is_joined: bool = False
    """It was made at the same time as the one before it."""


class Insisted(NamedTuple):
    """The next call is repeated until the plugin says OK."""


class Stopped(NamedTuple):
    signal: int
    keeps_socket: bool


class Held(NamedTuple):
    """A process works in this directory. With none, it has a private copy of all mounts."""

    directory: str


class Released(NamedTuple):
    """That process has ended."""


class NewDisk(NamedTuple):
    handle: str
    content: str
    size: int
    fstype: str
    files: dict[str, bytes]
    blocks: dict[int, bytes]
    offset: int
    """Of the filesystem."""


class Cloned(NamedTuple):
    handle: str
    source: str


class Attached(NamedTuple):
    handle: str
    device: str
    links: list[str]
    read_only: bool
    delay: str


class ReadsFail(NamedTuple):
    handle: str


class Resized(NamedTuple):
    handle: str
    size: int


class WroteBlock(NamedTuple):
    handle: str
    offset: int
    data: bytes


class Detached(NamedTuple):
    handle: str
    links: list[str]
    by_force: bool = False


class StepsBegin(NamedTuple):
    """From here to `StepsEnd`, the plugin's system calls are counted."""


class StepsEnd(NamedTuple):
    fault: Fault | None = None
    steps: Sequence[str] = ()
    """Up to the one that the fault has struck."""
    rival: Sent | None = None
    """What has overtaken a step that was held."""


class Mended(NamedTuple):
    """The disks' passing troubles are over."""


class Cued(NamedTuple):
    """In the steps that have just ended, a program was the cue for that, or was killed."""

    program: str
    when: str
    """`start`, `end` or `kill`."""


class ServerTold(NamedTuple):
    order: str


class Counted(NamedTuple):
    """A scenario has looked at the mount table."""


class AtRest(NamedTuple):
    """No volume is staged or published, and no disk is attached."""


class Unprintable(NamedTuple):
    """Something that a script cannot do."""

    why: str


class Seen(NamedTuple):
    sign: Sign
    message: str = ""
    """Of its failure. Without one it is only what a look has found, for a scenario to judge."""
    harm: tuple[str, ...] = ()


class Finished(NamedTuple):
    """The scenario has ended. The harm checkers may make further calls."""


DiskEvent = NewDisk | Cloned | Attached | ReadsFail | Resized | WroteBlock | Detached | Mended
Event = (
    Operation
    | DiskEvent
    | Sent
    | Insisted
    | Stopped
    | Held
    | Released
    | StepsBegin
    | StepsEnd
    | Cued
    | ServerTold
    | Counted
    | AtRest
    | Unprintable
    | Seen
    | Finished
)

_events: list[tuple[int, Event]] = []
"""Each with the number of operations before it."""


def note(*events: Event) -> None:
    """Call this in the init."""
    position = len(interpreter.applied())
    _events.extend((position, event) for event in events)


def read() -> list[Event]:
    """Call this in the init."""
    merged: list[Event] = []
    operations, done = interpreter.applied(), 0
    for position, event in _events:
        merged += [*operations[done:position], event]
        done = position
    return merged + operations[done:]


class Journal:
    """The harness's handle on it."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def note(self, *events: Event) -> None:
        with contextlib.suppress(SubjectFailure, SetupError):  # The node has gone down.
            self._sandbox.call(note, *events)

    def shown(self, sign: Sign, failure: F) -> F:
        """Note how a script would see a failure, and return that."""
        self.note(Seen(sign, str(failure), failure.harm))
        return failure
