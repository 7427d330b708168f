"""Say why a thing that was observed happened, as far as the layout of the mounts can tell.

Nothing here decides that something is wrong. It only chooses the mount to blame, and the advice.
"""

import posixpath
from collections.abc import Iterator, Sequence

from mountgate.commands.replay import advice
from mountgate.commands.replay.advice import Advice
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadMount
from mountgate.node.kernel.mountinfo import is_beneath, is_within

_STAND_IN_IMAGE = ("/bin", "/etc/app", "/lib", "/lib64", "/usr", "/dev/null", "/var/run")
FILLED_LATER = "This happens unless something fills the empty Secret first."


def if_linked(mount: WorkloadMount) -> str:
    """Return the doubt about what follows from a link, unless the image is at hand."""
    words = "This happens if the image links /var/run to /run, as most do."
    return words if mount.container.image.files is None else ""


def _between(remedy: Advice, outer: WorkloadMount, inner: WorkloadMount) -> Advice:
    doubt = "" if is_beneath(inner.path, outer.path) else if_linked(inner)
    return remedy.on(outer=outer.path, inner=inner.path).unless(doubt)


def of_nesting(inner: WorkloadMount) -> Advice:
    """For a mount that could not be made, is covered, or is gone."""
    if (outer := inner.outer) is None:
        return advice.NODE_FAULT
    if inner.is_implicit:
        remedy = advice.OVER_IMPLICIT
    elif not is_beneath(inner.path, outer.path):
        remedy = advice.THROUGH_LINK
    elif outer.is_file:
        remedy = advice.INSIDE_FILE
    elif not outer.volume.from_api and outer.is_read_only:
        remedy = advice.UNDER_READ_ONLY
    elif outer.volume.from_api and inner.volume.from_api:
        remedy = advice.FILE_IN_VOLUME if inner.is_file else advice.NESTED
    else:
        remedy = advice.NESTED_OTHER
    return _between(remedy, outer, inner)


def of_absence(path: str, mount: WorkloadMount) -> Advice:
    """For a file that does not show what it should."""
    if (holder := mount.container.holder(path)) and holder is not mount:
        return _between(advice.COVERED, mount, holder)
    has_collision = len(mount.volume.asked) > len(mount.volume.files)
    if has_collision and not mount.outer:
        return advice.COLLIDING
    top = posixpath.join(mount.point, posixpath.relpath(path, mount.path).partition("/")[0])
    beside = (inner for inner in mount.container.mounts if is_beneath(inner.point, top))
    if inner := next(beside, None):
        return of_nesting(inner)
    return advice.COLLIDING if has_collision else of_nesting(mount)


def of_unfilled_volume(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    """For a volume that cannot be filled. That keeps every container of its pod back."""
    for file in mount.volume.asked:
        if file.key not in (source := file.object).keys:
            doubt = FILLED_LATER if source.kind == "Secret" and not source.keys else ""
            reason = f"{source.kind}/{source.name} has no key {file.key!r:.80}"
            yield mount.cannot_start(reason, advice.MISSING_KEY.unless(doubt), file.key)
        elif file.path in mount.volume.directories:
            reason = f"{file.path} would be both a file and a directory"
            yield mount.cannot_start(reason, advice.COLLIDING, file.path)


def of_refusal(refusal: str, mounts: Sequence[WorkloadMount]) -> WorkloadMount:
    """For a container that the runtime did not start: the mount that is most likely to blame."""
    # A runtime names either the mount or the first directory above it that it could not make.
    nested = [mount for mount in mounts if mount.outer]
    for suspects in (nested, mounts):
        named = [mount for mount in suspects if mount.point in refusal]
        named = named or [mount for mount in suspects if f"{_first_step(mount)}:" in refusal]
        if named:
            return max(named, key=lambda mount: len(mount.path))
    return (nested or mounts)[0]


def meets_stand_in_image(mount: WorkloadMount) -> bool:
    """Tell whether the stand-in image may be in a mount's way, where the user's is not."""
    is_own = mount.container.image.files is not None
    return not (is_own or mount.outer) and any(
        is_within(mount.path, top) for top in _STAND_IN_IMAGE
    )


def _first_step(inner: WorkloadMount) -> str:
    top = (inner.outer or inner).point
    return posixpath.join(top, posixpath.relpath(inner.point, top).partition("/")[0])
