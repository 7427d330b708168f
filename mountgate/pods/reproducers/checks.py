"""What a sound node would have shown, as plain data. A place of None is the node itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mountgate.pods.reproducers.steps import Place

Content = bytes | bool
"""A file's bytes, or else only whether anything is there."""


@dataclass(frozen=True)
class Shows:
    place: Place | None
    choices: Sequence[Mapping[str, Content]]
    """By absolute path. Any one of them will do."""


@dataclass(frozen=True)
class NoLongerShows:
    place: Place | None
    path: str
    data: bytes


@dataclass(frozen=True)
class HasStatus:
    place: Place
    path: str
    attribute: str
    """`mode` or `group`."""
    value: int


@dataclass(frozen=True)
class IsMounted:
    place: Place
    path: str
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class Succeeds:
    place: Place
    line: str


@dataclass(frozen=True)
class IsRefused:
    place: Place
    line: str
    errno: str


@dataclass(frozen=True)
class Runs:
    place: Place


@dataclass(frozen=True)
class DoesNotStart:
    place: Place


@dataclass(frozen=True)
class Stays:
    """A file or a directory that was made on the node."""

    path: str


@dataclass(frozen=True)
class Goes:
    """A pod's directory."""

    path: str


@dataclass(frozen=True)
class IsInNoVolume:
    data: bytes


@dataclass(frozen=True)
class AddsNoMount:
    """The last step, which is a container's restart."""


@dataclass(frozen=True)
class KubeletLives:
    pass


InPod = HasStatus | IsMounted | Succeeds | IsRefused | Runs | DoesNotStart
Check = InPod | Shows | NoLongerShows | Stays | Goes | IsInNoVolume | AddsNoMount | KubeletLives


def place_of(check: Check) -> Place | None:
    return check.place if isinstance(check, InPod | Shows | NoLongerShows) else None
