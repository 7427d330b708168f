"""An implementation under test, and the options that name one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from mountgate.node.sandbox.image import Outline
from mountgate.node.sandbox.layout import Blueprint
from mountgate.options import Options
from mountgate.trial.surroundings import Surroundings

DEFAULT_CYCLES = 10
Reference = Callable[..., Callable[[], object]]
"""Makes the driver of the reference node, for a subject that is only one part of a node.

It is handed to a profile, since what judges never imports what is judged.
"""


class Appetite(NamedTuple):
    """What one worker takes, while it judges a subject."""

    workers_per_core: int = 1
    """More than one if it mostly waits."""
    mebibytes: int = 400
    scenarios_per_worker: int = 20
    """Fewer would not repay the worker's start."""


@dataclass(frozen=True)
class Subject:
    """An implementation under test, and how to start it."""

    option: str
    """The option that named it, for messages."""
    title: str
    driver: Callable[[], object]
    """Called inside the node, with the protocol on its standard input and output."""
    surroundings: Surroundings
    profiles: Sequence[str] | None = None
    """None if only its greeting can tell."""
    cgroups: bool = False
    modules: tuple[str, ...] = ()
    """Imported once, before its nodes are forked."""
    cycles: int = DEFAULT_CYCLES
    appetite: Appetite = field(default_factory=Appetite)
    start_patience: int = 1
    """How many times --timeout its node may take to start, since every worker's starts at once."""
    stepped_driver: Callable[[], object] | None = None
    """For a stepped node, a driver that has only its agent's calls held, and not its own too."""
    check_host: Callable[[], None] | None = None
    """Called inside a node. It raises `SetupError` if the subject cannot run on this machine."""
    is_builtin: bool = False
    runs_in_reference: bool = False
    """The reference plays its API server and its container runtime."""
    lacks: Sequence[str] = ()
    """What the user has said that it does not do."""
    images: Mapping[str, Outline] = field(default_factory=dict)
    """What its pods may name besides the stand-in image."""
    has_threads: bool = False
    """Its `modules` import `threading` or `random`, whose handlers slow every fork. So its nodes
    are forked from a server of their own."""

    @property
    def blueprint(self) -> Blueprint:
        root = self.surroundings.kubelet_root
        return Blueprint(root, self.surroundings.carried, self.cgroups, self.modules)


class GuestNeeds(NamedTuple):
    """What a virtual machine needs from the host, to judge a subject."""

    files: Sequence[str] = ()
    variables: Mapping[str, str] = {}


@dataclass(frozen=True)
class SubjectOptions(Options):
    """One way to name an implementation. The fields of a subclass are its options."""

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        """Return what the options name: nothing, if they were not given."""
        raise NotImplementedError

    def combined(self, named: list[Subject]) -> list[Subject]:
        """Return who is judged, given what all the options have named."""
        return named

    def secrets(self) -> Sequence[tuple[str, bytes]]:
        """Return the keys and values of the user's Secrets that the options lead to."""
        return ()

    def narrowed(self) -> Sequence[str]:
        """Return a sentence for each way in which the options make a run less than real."""
        return ()

    def pinned(self) -> Self:
        """Return options that will name the same implementation on any machine and any day."""
        return self

    @property
    def runs_kubelet(self) -> bool:
        """Whether it needs a kernel that can host the real kubelet."""
        return False

    def guest_needs(self) -> GuestNeeds:
        return GuestNeeds()
