"""What a trial needs to know of a node, whichever profile has made it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Protocol, runtime_checkable

from mountgate.errors import Unavailable
from mountgate.trial import harm
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import Author, running
from mountgate.trial.reproducers.script import NoReproducer, Script

Method = Literal["stepping", "racing", "before-and-after"]
"""How the states in the middle of an operation were watched."""

_OWN_CALLS = (
    "No system call was seen to make its changes. Have the command itself make them, or a child "
    "of it, as a 64-bit program and without io_uring."
)


@runtime_checkable
class _HasAuthor(Protocol):
    """A subject that is only one part of a node, and whose scripts need none of the rest."""

    def author(self, node: "NodeOnTrial") -> Author: ...


class NodeOnTrial:
    """The base of each profile's node. A subclass says what harm is, and what evidence it has."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.sandbox = machine.sandbox
        self.root = machine.root
        """The kubelet root: its `path`, and its `real` path without links."""
        self.refusals: list[str] = []
        """What the implementation said each time that it failed. Evidence, never a verdict."""
        self.deleted: list[str] = []
        self.emulated = False
        self.interruptions: list[tuple[float, str]] = []
        """The monotonic time before each sync in which a fault was injected, and that fault."""
        self.method: Method | None = None
        self.circumstance = ""  # The start of a failure's message, such as "After a kill: ".

    def harm_checkers(self) -> Iterable[harm.Checker]:
        return ()

    def apply_rules(self) -> None:
        # Called once the subject has acted, and no harm was found.
        self.require_every_state()

    @property
    def is_stepped(self) -> bool:
        return self.machine.stepping is not None

    def note_method(self, method: Method) -> None:
        # Steps that are seen later do not make up for those that were missed.
        if self.method in (None, "stepping"):
            self.method = method

    def require_every_state(self) -> None:
        # A race only samples the states, so it can show a failure but never a pass.
        if self.method in (None, "stepping"):
            return
        if self.is_stepped:
            raise Unavailable("stepping", "a view of the subject's steps", _OWN_CALLS)
        if self.machine.surroundings.no_stepping:
            raise Unavailable("stepping", "stepping", "Run it without --no-stepping.")
        raise Unavailable("stepping", "stepping")

    def output(self) -> str:
        """Return the end of what the implementation has printed and logged."""
        return self.machine.output()

    def evidence(self) -> Iterator[str]:
        yield self.output()
        yield from reported(self.refusals)

    @property
    def traits(self) -> Sequence[str]:
        """The phrases of a table's hazards that it has, so that its failure can join theirs."""
        return ()

    def changed_mounts(self) -> list[str]:
        return []

    @property
    def secret_values(self) -> Sequence[bytes]:
        return ()

    def container_pids(self) -> dict[str, int]:
        return {}

    def author(self) -> Author:
        subject = self.machine.subject
        return subject.author(self) if isinstance(subject, _HasAuthor) else self

    def reproducer(self, failure: Exception, pool: Pool) -> Script:
        """Print what was done to this node as a script that looks for this failure."""
        raise NoReproducer("There is none for this kind of scenario.")

    def run_reproducer(self, text: str, pool: Pool) -> running.Ending:
        """Run a script in a fresh node, which has only what the script's reader would have."""
        with running.bare_node(pool, self.machine.subject) as sandbox:
            return running.run(sandbox, self.machine.subject, text)

    @property
    def users_secrets(self) -> Sequence[bytes]:
        """What no reproducer may hold. A node that makes up secrets of its own leaves those out."""
        return self.secret_values

    @property
    def subject_title(self) -> str:
        return self.machine.subject.title


def reported(refusals: Iterable[str]) -> Iterator[str]:
    """Quote the subject's errors, and count those that it has repeated."""
    for refusal, repeats in itertools.groupby(refusals):
        times = len(list(repeats))
        yield f"--- the error{f', {times} times' if times > 1 else ''}: {refusal}"
