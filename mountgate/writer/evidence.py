"""Tell from what a writer was really put through whether each hazard of an update was there.

Nothing here is shared with the code that makes the payloads, or one mistake could pass itself.
"""

import posixpath
from collections.abc import Callable, Collection
from dataclasses import dataclass

from mountgate.pods.payloads import OTHERS_READ, Payload

FEWEST_OF_MANY_UPDATES = 33


@dataclass
class Course:
    """What has happened to a volume."""

    old: Payload
    new: Payload
    """Its first two payloads, as its objects had them."""
    kind: str
    fs_group: int | None
    updates: int
    mount_point: str
    """Of a mount that its container has inside it, by the kernel's word. Empty if there is none."""
    mounts_file: bool
    faults: Collection[str]
    """Those that struck. `superseded` is a kill after which the next sync had another payload."""
    strangers: Collection[int]
    """The groups of those who tried its files."""

    def __post_init__(self) -> None:
        old, new = self.old, self.new
        self.files = [*old.values(), *new.values()]
        self.paths = {*old, *new}
        self.added, self.removed = new.keys() - old.keys(), old.keys() - new.keys()
        self.kept = [(file, new[path]) for path, file in old.items() if path in new]
        self.new_values = [(was, now) for was, now in self.kept if was.data != now.data]
        self.modes = {file.mode for file in (new | old).values()}

    @property
    def has_new_mode_alone(self) -> bool:
        return any(old.mode != new.mode and old.data == new.data for old, new in self.kept)

    @property
    def is_mounted_beside(self) -> bool:
        """In a directory that holds a key, or that a key is moving into or out of."""
        directories = map(posixpath.dirname, self.paths)
        return bool(self.mount_point) and posixpath.dirname(self.mount_point) in directories

    @property
    def is_mounted_apart(self) -> bool:
        top, _, below = self.mount_point.partition("/")
        return "/" in below and not any(path.startswith(f"{top}/") for path in self.paths)

    def changes_only(self, is_alike: Callable[[bytes, bytes], bool]) -> bool:
        alike = [is_alike(old.data, new.data) for old, new in self.new_values]
        return bool(alike) and all(alike) and not (self.added or self.removed)

    def has_value_over(self, size: int) -> bool:
        return any(len(file.data) > size for file in self.files)


def _read_alike(old: bytes, new: bytes) -> bool:
    return old.decode(errors="replace") == new.decode(errors="replace")


def _is_renamed(course: Course) -> bool:
    gone = sorted(course.old[path] for path in course.removed)
    return bool(gone) and gone == sorted(course.new[path] for path in course.added)


def _has_stranger_in_group_zero(course: Course) -> bool:
    """Nobody is a stranger to a configMap, or to a secret that all may read."""
    is_public = course.kind != "secret" or all(file.mode & OTHERS_READ for file in course.files)
    return bool(course.fs_group) and (is_public or 0 in course.strangers)


_EVIDENCE: dict[str, Callable[[Course], object]] = {
    "killed": lambda c: "kill" in c.faults,
    "superseded": lambda c: "superseded" in c.faults,
    "no-space": lambda c: "ENOSPC" in c.faults,
    "io-error": lambda c: "EIO" in c.faults,
    "all-keys": lambda c: len(c.new_values) == len(c.paths) > 1,
    "same-length": lambda c: c.changes_only(lambda old, new: len(old) == len(new)),
    "not-text": lambda c: c.changes_only(_read_alike),
    "appended": lambda c: c.changes_only(lambda old, new: new.startswith(old)),
    "added": lambda c: c.added and c.kept and not (c.removed or c.new_values),
    "removed": lambda c: c.removed and c.kept and not (c.added or c.new_values),
    "filled": lambda c: c.new and not c.old,
    "renamed": _is_renamed,
    "reshuffled": lambda c: c.added and c.removed and c.new_values,
    "mode-only": lambda c: c.has_new_mode_alone and not c.new_values,
    "mode-and-keys": lambda c: c.has_new_mode_alone and c.new_values,
    "to-directory": lambda c: c.removed & {posixpath.dirname(path) for path in c.added},
    "config-map": lambda c: c.kind == "configMap",
    "nested": lambda c: any(path.count("/") >= 1 for path in c.paths),
    "deep": lambda c: any(path.count("/") >= 3 for path in c.paths),
    "empty": lambda c: any(not file.data for file in c.files),
    "large": lambda c: c.has_value_over(1 << 16),
    "huge": lambda c: c.has_value_over(1 << 19),
    "private": lambda c: c.modes == {0o400},
    "group-mode": lambda c: c.modes == {0o640},
    "no-access": lambda c: c.modes == {0},
    "all-access": lambda c: c.modes == {0o777},
    "one-private": lambda c: c.modes == {0o400, 0o644},
    "fs-group": lambda c: c.fs_group,
    "root-group": lambda c: c.fs_group == 0,
    "high-group": lambda c: c.fs_group == 2**31 - 1,
    "root-stranger": _has_stranger_in_group_zero,
    "directory-beside": lambda c: c.is_mounted_beside and not c.mounts_file,
    "directory-apart": lambda c: c.is_mounted_apart and not c.mounts_file,
    "file-beside": lambda c: c.is_mounted_beside and c.mounts_file,
    "file-apart": lambda c: c.is_mounted_apart and c.mounts_file,
    "many-keys": lambda c: max(len(c.old), len(c.new)) > 256,
    "many-updates": lambda c: c.updates >= FEWEST_OF_MANY_UPDATES,
}


def absent(hazards: Collection[str], course: Course) -> list[str]:
    """Return those of the hazards that the course does not show."""
    return [name for name in hazards if name not in _EVIDENCE or not _EVIDENCE[name](course)]
