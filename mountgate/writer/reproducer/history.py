"""The syncs of one volume, and the shorter histories that a script could have instead."""

import base64
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from mountgate.trial.driver.writes import Damage, Write

_FEWEST_IN_FAMILY = 12
_NUMBERED = re.compile(r"([\w./-]*?)(\d+)([a-zA-Z./_-]*)")
_MOST_ALIKE = 2


class File(NamedTuple):
    data: bytes
    mode: int
    numbers: range | None = None
    """If it stands for many files, its path is a pattern of `printf` for these."""


@dataclass(frozen=True)
class Sync:
    files: Mapping[str, File]
    is_full: bool = False
    damage: Sequence[Damage] = ()
    """What was done to the volume just before."""
    fault: str = ""
    """How it was interrupted: `kill`, or the name of an errno."""


@dataclass(frozen=True)
class History:
    plugin: str
    """Such as `kubernetes.io~secret`."""
    syncs: Sequence[Sync]
    fs_group: int | None
    mount_points: Mapping[str, bool]
    """Whether each is a directory."""
    is_busy: bool
    """A mount point cannot be removed, as on an old kernel."""
    values: Literal["short", "faithful"] = "faithful"

    @property
    def keys(self) -> list[str]:
        return [*dict.fromkeys(key for sync in self.syncs for key in sync.files)]

    @property
    def is_interrupted(self) -> bool:
        return any(sync.fault for sync in self.syncs)

    @property
    def is_possible(self) -> bool:
        """Whether each damaged entry has been written before."""
        pairs = itertools.pairwise(self.syncs)
        return all(each.key in ("", *old.files) for old, new in pairs for each in new.damage)

    @property
    def has_trouble(self) -> bool:
        return any(sync.fault or sync.is_full for sync in self.syncs)

    @property
    def links_out(self) -> list[Damage]:
        return [each for sync in self.syncs for each in sync.damage if each.fate == "linked"]

    def with_keys(self, keys: Sequence[str]) -> "History":
        return self.with_syncs(
            [replace(s, files={k: s.files[k] for k in s.files if k in keys}) for s in self.syncs]
        )

    def with_syncs(self, syncs: Sequence[Sync]) -> "History":
        """The first sync finds an empty volume, and only the last interruption is kept."""
        last = max((number for number, sync in enumerate(syncs) if sync.fault), default=0)
        kept = [replace(s, fault=s.fault if n == last else "") for n, s in enumerate(syncs)]
        return replace(self, syncs=[replace(kept[0], damage=()), *kept[1:]])

    def without_idle_syncs(self) -> "History":
        syncs: list[Sync] = []
        for sync, alike in itertools.groupby(self.syncs):
            syncs += [*alike][: 1 if sync.is_full else _MOST_ALIKE]
        return replace(self, syncs=syncs)


def _folded(files: dict[str, File]) -> dict[str, File]:
    """Put one pattern in place of many numbered keys."""
    families: dict[str, dict[str, int]] = {}
    for path in files:
        if match := _NUMBERED.fullmatch(path):
            width = f"0{len(match[2])}" if len(match[2]) > 2 else ""
            families.setdefault(f"{match[1]}%{width}d{match[3]}", {})[path] = int(match[2])
    for pattern, members in families.items():
        if len(members) >= _FEWEST_IN_FAMILY:
            taken, first = [files.pop(path) for path in members], min(members.values())
            numbers = range(first, first + len(members))
            files[pattern] = File(b"".join(each.data for each in taken), taken[0].mode, numbers)
    return files


def _history(
    writes: Sequence[Write], faults: Sequence[tuple[float, str]], is_busy: bool
) -> History:
    struck = {next((w.time for w in writes if w.time > at), 0): fault for at, fault in faults}
    syncs = []
    for write in writes:
        request = json.loads(write.request)
        asked = request["files"].items()
        files = {path: File(base64.b64decode(file["data"]), file["mode"]) for path, file in asked}
        fault = struck.get(write.time) or ("" if write.has_ended else "kill")
        syncs.append(Sync(_folded(files), write.is_full, write.damage, fault))
    points = {point: point not in write.file_points for point in request["mountPoints"]}
    plugin = os.fsdecode(write.volume).split("/")[-2]
    return History(plugin, syncs, request["fsGroup"], points, is_busy)


def of_volumes(
    writes: Sequence[Write], faults: Sequence[tuple[float, str]], is_busy: bool
) -> Iterator[History]:
    """`faults` has the time before each sync that was interrupted, and how it was."""
    for volume in dict.fromkeys(write.volume for write in writes):
        yield _history([write for write in writes if write.volume == volume], faults, is_busy)
