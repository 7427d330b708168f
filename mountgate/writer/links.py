"""Point a volume's own links at somebody else's files. This runs inside the node."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from mountgate.errors import SetupError
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.observe import tree
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply

_THEIRS = b"somebody else's data\n"
_OWNER = 1500
_LONG_AGO = 1_000_000_000
"""As a directory's time, it shows that an entry has been made there, even one that has gone."""


class LinkTarget(NamedTuple):
    """What a link is made to lead to."""

    is_file: bool = False
    is_relative: bool = False
    in_other_volume: bool = False
    has_more_names: bool = False
    """The kubelet stops at a name that it does not know, before it has deleted anything."""


def own_entries(volume: str, keys: Collection[str]) -> list[Path]:
    """Return every link and directory in a volume, in an order that random names do not upset."""
    values = [os.path.realpath(f"{volume}/{key}") for key in keys]

    def role(path: Path) -> tuple[object, ...]:
        is_live = any(is_within(value, os.path.realpath(path)) for value in values)
        return len(path.parts), path.is_symlink(), is_live, path

    found = (Path(entry) for entry in tree.walk(volume) if entry.is_symlink() or entry.is_dir())
    return sorted(found, key=role)


def plant_decoy(entry: Path, place: Path, target: LinkTarget, keys: Collection[str]) -> Path:
    """Make in `place` what `entry` is to lead to.

    It has the names that the writer expects there, so that a careful deletion hits it too.
    """
    former = entry.resolve()
    decoy = place / former.name
    if target.is_file:
        apply(op.WriteFile(str(decoy), _THEIRS))
    else:
        apply(*_imitation(former, decoy))
        if target.has_more_names or not any(decoy.iterdir()):
            for name in ("theirs", *keys):
                if not os.path.lexists(decoy / name.partition("/")[0]):
                    apply(op.WriteFile(f"{decoy}/{name}", _THEIRS))
    # No payload has such a mode or owner, so a chmod or a chown shows.
    for path in (place, *map(Path, tree.walk(str(place)))):
        if not path.is_symlink():
            apply(op.SetAttributes(str(path), 0o710 if path.is_dir() else 0o610, _OWNER, _LONG_AGO))
    return decoy


def redirect(entry: Path, decoy: Path, target: LinkTarget) -> str:
    """Put a link to `decoy` where `entry` is, and return its text."""
    text = os.path.relpath(decoy, entry.parent) if target.is_relative else str(decoy)
    if not (entry.parent / text).samefile(decoy):
        raise SetupError(f"From {entry.parent}, {text} does not lead to {decoy}.")
    apply(op.Remove(str(entry), recursive=True), op.MakeLink(str(entry), text))
    return text


def _imitation(directory: Path, decoy: Path) -> Iterator[op.Operation]:
    yield op.MakeDirectory(str(decoy))
    for path in map(Path, tree.walk(str(directory))):
        copy = str(decoy / path.relative_to(directory))
        if path.is_symlink():
            yield op.MakeLink(copy, os.readlink(path))
        elif path.is_dir():
            yield op.MakeDirectory(copy)
        else:
            yield op.WriteFile(copy, _THEIRS)
