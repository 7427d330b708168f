"""Among the acts that a witness has recorded, find the one that harmed a victim."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from mountgate.errors import Victim
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.secrets.needles import Needles
from mountgate.node.stepping.witness import MOUNT_VERBS, Act

_REMOVING = ("unlink", "rmdir", "rename")
_OVERWRITING = ("create", "truncate", "fallocate", "write", "discard")
_ALTERING = ("chmod", "chown", "touch", "setxattr", "removexattr", "chattr")
_MAKING = ("create", "mkdir", "symlink", "link", "rename")
_REPAIRS = re.compile(r"fsck|repair|resize|growfs|tune2fs")


def first_culprit(acts: Sequence[Act], victims: Iterable[Victim], needles: Needles) -> Act | None:
    """Return the act behind the first of the victims that has one."""
    effective = [act for act in acts if act.has_effect or act.anomalies or act.aborts_fuse]
    found = (_culprit(effective, victim, needles) for victim in victims)
    return next(filter(None, found), None)


def _culprit(acts: Sequence[Act], victim: Victim, needles: Needles) -> Act | None:
    name = victim.name
    match victim.fate:
        case "lost":
            return _what_destroyed(acts, name)
        case "altered":
            return _last(_on(acts, name, (*_ALTERING, *_MAKING, *_OVERWRITING)))
        case "leaked":
            return _what_leaked(acts, name, needles)
        case "mount-changed":
            changing = [act for act in acts if name in act.mounts]
            return _last(_on(changing, name, MOUNT_VERBS)) or _last(changing)
        case "signalled":
            signals = [act for act in acts if int(name) in act.targets]
            # A forced unmount aborts a FUSE filesystem, and its daemon then ends by itself.
            return _first(signals) or _first([act for act in acts if act.aborts_fuse])
        case "formatted":
            writes = _on(acts, name, _OVERWRITING)
            mounts = [act for act in acts if name in act.devices]  # Then the kernel writes to it.
            return _last([act for act in writes if not _repairs(act)] or writes or mounts)
        case "anomaly":
            return _last([act for act in acts if name in act.anomalies])


def _first(acts: Sequence[Act]) -> Act | None:
    return acts[0] if acts else None


def _last(acts: Sequence[Act]) -> Act | None:
    """A file or a mount may be replaced several times. Nothing mended what the last act did."""
    return acts[-1] if acts else None


def _repairs(act: Act) -> bool:
    return bool(act.lineage and _REPAIRS.search(posixpath.basename(act.lineage[0].arguments[0])))


def _is_named(alias: str, name: str) -> bool:
    """A name that is not absolute lies in some volume."""
    return alias == name if name.startswith("/") else alias.endswith(f"/{name}")


def _on(acts: Iterable[Act], name: str, verbs: Sequence[str]) -> list[Act]:
    return [
        act
        for act in acts
        if act.verb in verbs and any(_is_named(a, name) for each in act.aliases for a in each)
    ]


def _what_destroyed(acts: Sequence[Act], name: str) -> Act | None:
    # `shred -u` overwrites a file and then removes it. The data went with the first of the two.
    removal = _last(_on(acts, name, _REMOVING))
    if own := _first(_on(acts, name, _OVERWRITING)) or removal:
        return own
    # It went with a directory above it, or with the mount that it was in.
    around = [act for act in acts if any(is_within(name, point) for point in act.mounts - {"/"})]
    return (
        _last(_moving(acts, name, end=0))
        or _last([act for act in around if act.verb != "mount"])
        or _last(around)
    )


def _moving(acts: Sequence[Act], name: str, end: int) -> list[Act]:
    """Return the renames of a directory above a path: away from it at end 0, and to it at end 1."""
    renames = (act for act in acts if act.verb == "rename")
    return [act for act in renames if any(is_within(name, each) for each in act.aliases[end])]


def _what_leaked(acts: Sequence[Act], name: str, needles: Needles) -> Act | None:
    if not name:
        return next((act for act in acts if act.is_printed and needles.are_in(act.data)), None)
    writes = _on(acts, name, ("write",))
    holding = next((act for act in writes if needles.are_in(act.data)), None)
    moved = [*_on(acts, name, ("link",)), *_moving(acts, name, end=1)]
    return holding or _last(moved) or _first(writes)


def attempts_to_unmount(acts: Sequence[Act], path: str) -> list[Act]:
    """Return the unmounts of this path, or else those of a garbled form of it."""
    unmounts = [act for act in acts if act.verb == "umount"]
    if own := _on(unmounts, path, ("umount",)):
        return own
    failed = [act for act in unmounts if not act.has_effect and act.paths != ["/"]]
    parent = posixpath.dirname(posixpath.dirname(path))
    return [act for act in failed if act.paths[0].startswith(parent) or act.paths[0] in path]
