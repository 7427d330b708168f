"""What can be done to a running node, as plain data."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mountgate.kube.manifest.objects import Document
from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation


class Place(NamedTuple):
    pod: str
    container: str


@dataclass(frozen=True)
class Apply:
    document: Document


@dataclass(frozen=True)
class Delete:
    document: Document


@dataclass(frozen=True)
class Sync:
    running: frozenset[str] = frozenset()
    """The pods whose containers all ran afterwards."""
    directories: Mapping[str, str] = field(default_factory=dict)
    """Each pod's, on the node."""


@dataclass(frozen=True)
class Restart:
    place: Place
    runs: bool = True
    """Whether the new container has started."""
    added_mounts: int = 0


@dataclass(frozen=True)
class StopKubelet:
    kill: bool = False


@dataclass(frozen=True)
class StartKubelet:
    pass


@dataclass(frozen=True)
class KillContainers:
    pass


@dataclass(frozen=True)
class InContainer:
    """A command that may change something, and may fail."""

    place: Place
    line: str


@dataclass(frozen=True)
class OnNode:
    operation: Operation


@dataclass(frozen=True)
class Unscriptable:
    reason: str


Step = (
    Apply
    | Delete
    | Sync
    | Restart
    | StopKubelet
    | StartKubelet
    | KillContainers
    | InContainer
    | OnNode
    | Unscriptable
)


def key_of(document: Document) -> tuple[str, str]:
    return document["kind"], document["metadata"]["name"]


def source_of(operation: Operation) -> str:
    """Return the path that a bind, a move or a link leads to."""
    match operation:
        case op.BindMount(source) | op.MoveMount(source):
            return source
        case op.MakeLink(path, target):
            return posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
    return ""
