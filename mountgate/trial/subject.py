"""What a module of this package provides: a kind of subject, and the subjects that it makes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

from mountgate.csi.deployment import Deployment
from mountgate.node.sandbox.layout import Blueprint
from mountgate.options import Options
from mountgate.trial.surroundings import Surroundings

DEFAULT_CYCLES = 10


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
    profiles: Sequence[str] | None
    """None if only its greeting can tell."""
    driver: Callable[[], object]
    """Called inside the node, with the protocol on its standard input and output."""
    surroundings: Surroundings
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
    plugin: Deployment | None = None
    """What the csi profile judges. The driver then only runs its containers."""
    kubelet: "Subject | None" = None
    """The real kubelet, if that is to call the plugin."""

    @property
    def blueprint(self) -> Blueprint:
        root = self.surroundings.kubelet_root
        return Blueprint(root, self.surroundings.carried, self.cgroups, self.modules)


class GuestNeeds(NamedTuple):
    """What a virtual machine needs from the host, to judge a subject."""

    files: Sequence[str] = ()
    variables: Mapping[str, str] = {}


@dataclass(frozen=True)
class Kind(Options):
    """One way to name an implementation. The fields of a subclass are its options."""

    profiles: ClassVar[tuple[str, ...]]
    """All that its subjects can be judged on."""

    def subjects(self, surroundings: Surroundings) -> list[Subject]:
        """Return what the options name: nothing, if they were not given."""
        raise NotImplementedError

    def combined(self, named: list[Subject]) -> list[Subject]:
        """Return who is judged, given what all the options have named."""
        return named

    def secrets(self) -> Sequence[tuple[str, bytes]]:
        """Return the keys and values of the user's Secrets that the options lead to."""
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
