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
class MountRequest:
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


def _between(advice: Advice, outer: MountRequest, inner: MountRequest) -> Advice:
    return advice._replace(suggestion=advice.suggestion.format(outer=outer.path, inner=inner.path))


def outer_of(inner: MountRequest, requests: list[MountRequest]) -> MountRequest | None:
    around = (request for request in requests if is_beneath(real(inner.path), real(request.path)))
    return max(around, key=lambda request: len(real(request.path)), default=None)


def of_nesting(inner: MountRequest, requests: list[MountRequest]) -> Advice:
    """For a mount that could not be made, is covered, or is gone."""
    if (outer := outer_of(inner, requests)) is None:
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


def of_absence(path: str, request: MountRequest, requests: list[MountRequest]) -> Advice:
    """For a file that does not show what it should."""
    inside = [other for other in requests if is_beneath(real(other.path), real(request.path))]
    top = posixpath.join(request.path, posixpath.relpath(path, request.path).partition("/")[0])
    for inner in inside:
        if is_within(real(path), real(inner.path)):
            return _between(findings.COVERED, request, inner)
    for inner in inside:
        if is_beneath(real(inner.path), real(top)):
            return of_nesting(inner, requests)
    if sum(other == path for other, _ in request.old) > 1:
        return findings.COLLIDING
    return of_nesting(request, requests)


def of_unfilled_volume(requests: list[MountRequest]) -> tuple[MountRequest, Advice] | None:
    """A mount whose volume cannot be filled. That keeps every container of its pod back."""
    for request in requests:
        paths = {PurePosixPath(path) for path, _ in request.whole}
        if any(data is None for _, data in request.whole):
            return request, findings.MISSING_KEY
        if any(not paths.isdisjoint(path.parents) for path in paths):
            return request, findings.COLLIDING
    return None


def of_refusal(refusal: str, requests: list[MountRequest]) -> tuple[MountRequest, Advice]:
    """For a container that the runtime did not start: the mount that is most likely to blame."""
    nested = [request for request in requests if outer_of(request, requests)]
    # A runtime names either the mount or the first directory above it that it could not make.
    named = [request for request in nested if real(request.path) in refusal]
    suspects = named or [
        request for request in nested if f"{_first_step(request, requests)}:" in refusal
    ]
    suspect = max(suspects, key=lambda request: len(request.path), default=(nested or requests)[0])
    return suspect, of_nesting(suspect, requests)


def _first_step(inner: MountRequest, requests: list[MountRequest]) -> str:
    top = real((outer_of(inner, requests) or inner).path)
    return posixpath.join(top, posixpath.relpath(real(inner.path), top).partition("/")[0])
