"""Why a thing that was observed happened, as far as the layout of the mounts can tell.

Nothing here makes a finding. It only chooses the line to point at, and the advice.
"""

import posixpath
from dataclasses import dataclass
from pathlib import PurePosixPath

from mountgate.kernel.mountinfo import is_beneath, is_within
from mountgate.manifest.objects import Volume, VolumeMount
from mountgate.replay import findings
from mountgate.replay.findings import Advice
from mountgate.replay.standins import Origin, real

Expected = list[tuple[str, bytes | None]]


@dataclass
class Wish:
    """One mount of one container, and the files that it asks for before and after the update."""

    mount: VolumeMount
    volume: Volume
    origin: Origin
    old: Expected
    new: Expected
    whole: Expected
    """All of its volume, whatever its subPath."""

    @property
    def path(self) -> str:
        return self.mount.mount_path

    @property
    def has_sub_path(self) -> bool:
        return posixpath.normpath(self.mount.sub_path) != "."

    @property
    def is_file(self) -> bool:
        if host_path := self.volume.host_path:
            return host_path.type == "File"
        return [path for path, _ in self.old] == [self.path]


def _between(advice: Advice, outer: Wish, inner: Wish) -> Advice:
    return advice._replace(suggestion=advice.suggestion.format(outer=outer.path, inner=inner.path))


def outer_of(inner: Wish, wishes: list[Wish]) -> Wish | None:
    around = (wish for wish in wishes if is_beneath(real(inner.path), real(wish.path)))
    return max(around, key=lambda wish: len(real(wish.path)), default=None)


def of_nesting(inner: Wish, wishes: list[Wish]) -> Advice:
    """For a mount that could not be made, is covered, or is gone."""
    if (outer := outer_of(inner, wishes)) is None:
        return findings.NODE_FAULT
    if inner.origin.implicit:
        advice = findings.OVER_IMPLICIT
    elif not is_beneath(inner.path, outer.path):
        advice = findings.THROUGH_LINK
    elif not outer.volume.from_api and outer.mount.read_only:
        advice = findings.UNDER_READ_ONLY
    elif outer.volume.from_api and inner.volume.from_api:
        advice = findings.FILE_IN_VOLUME if inner.is_file else findings.NESTED
    else:
        advice = findings.NESTED_OTHER
    return _between(advice, outer, inner)


def of_absence(path: str, wish: Wish, wishes: list[Wish]) -> Advice:
    """For a file that does not show what it should."""
    inside = [other for other in wishes if is_beneath(real(other.path), real(wish.path))]
    top = posixpath.join(wish.path, posixpath.relpath(path, wish.path).partition("/")[0])
    for inner in inside:
        if is_within(real(path), real(inner.path)):
            return _between(findings.COVERED, wish, inner)
    for inner in inside:
        if is_beneath(real(inner.path), real(top)):
            return of_nesting(inner, wishes)
    if sum(other == path for other, _ in wish.old) > 1:
        return findings.COLLIDING
    return of_nesting(wish, wishes)


def of_unfilled_volume(wishes: list[Wish]) -> tuple[Wish, Advice] | None:
    """A mount whose volume cannot be filled. That keeps every container of its pod back."""
    for wish in wishes:
        paths = {PurePosixPath(path) for path, _ in wish.whole}
        if any(data is None for _, data in wish.whole):
            return wish, findings.MISSING_KEY
        if any(not paths.isdisjoint(path.parents) for path in paths):
            return wish, findings.COLLIDING
    return None


def of_refusal(refusal: str, wishes: list[Wish]) -> tuple[Wish, Advice]:
    """For a container that the runtime did not start: the mount that is most likely to blame."""
    nested = [wish for wish in wishes if outer_of(wish, wishes)]
    # A runtime names either the mount or the first directory above it that it could not make.
    named = [wish for wish in nested if real(wish.path) in refusal]
    suspects = named or [wish for wish in nested if f"{_first_step(wish, wishes)}:" in refusal]
    suspect = max(suspects, key=lambda wish: len(wish.path), default=(nested or wishes)[0])
    return suspect, of_nesting(suspect, wishes)


def _first_step(inner: Wish, wishes: list[Wish]) -> str:
    top = real((outer_of(inner, wishes) or inner).path)
    return posixpath.join(top, posixpath.relpath(real(inner.path), top).partition("/")[0])
