"""Writers that keep what they should delete."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from mountgate.builtin.paths import remove
from mountgate.builtin.payload import FileSet
from mountgate.builtin.writer.flaws.live import live_files, live_generation
from mountgate.builtin.writer.reference import DATA, Writer


class LeavesDanglingLinks(Writer):
    """Does not remove the link of a key that is gone."""

    def prune(self, paths: list[Path]) -> None:
        pass


@dataclass
class PrunesOnlyLaterLinks(Writer):
    """Removes the link of a deleted key only if an update had added that key."""

    added: set[Path] = field(default_factory=set)

    def link(self, volume: Path, names: Collection[str]) -> None:
        there = {volume / name for name in os.listdir(volume) if not name.startswith("..")}
        if there:
            self.added |= {volume / name for name in names} - there
        super().link(volume, names)

    def prune(self, paths: list[Path]) -> None:
        super().prune([path for path in paths if path in self.added])


class UpdatesOrPrunes(Writer):
    """Leaves the link of a deleted key if another value changes in the same update."""

    has_new_value = False

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        self.has_new_value = any(
            name in payload.files and Path(entry).read_bytes() != payload.files[name].data
            for name, entry in live_files(volume).items()
        )
        super().write(volume, payload, mount_points)

    def prune(self, paths: list[Path]) -> None:
        if not self.has_new_value:
            super().prune(paths)


class KeepsOldGenerations(Writer):
    """Never deletes an old timestamp directory."""

    def sweep(self, volume: Path) -> None:
        pass


class KeepsPreviousGeneration(Writer):
    """Keeps the previous timestamp directory for slow readers, and with it the old secret."""

    def publish(self, volume: Path, generation: Path) -> None:
        previous = live_generation(volume)
        super().publish(volume, generation)
        if previous:
            remove(volume / "..previous")
            previous.rename(volume / "..previous")

    def leftovers(self, volume: Path) -> list[Path]:
        return [path for path in super().leftovers(volume) if path.name != "..previous"]


class KeepsOrphanedGenerations(Writer):
    """Never deletes a timestamp directory that a failed update has left (kubernetes#123604)."""

    replaced: Path | None = None

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        self.replaced = None
        super().write(volume, payload, mount_points)

    def publish(self, volume: Path, generation: Path) -> None:
        previous = volume / os.readlink(volume / DATA) if (volume / DATA).exists() else None
        super().publish(volume, generation)
        self.replaced = previous if previous and previous.parent == volume else None

    def leftovers(self, volume: Path) -> list[Path]:
        return [self.replaced] if self.replaced else []


class SortsGenerationsAsText(Writer):
    """Numbers its directories and sorts them as text, so it deletes ..100 and keeps ..99."""

    def stage(self, volume: Path, payload: FileSet) -> Path:
        numbers = (int(path.name[2:]) for path in volume.glob("..[0-9]*"))
        generation = volume / f"..{max(numbers, default=0) + 1:02}"
        generation.mkdir(0o700)
        self.fill(generation, payload)
        return generation

    def leftovers(self, volume: Path) -> list[Path]:
        return sorted(volume.glob("..[0-9]*"))[:-1]


class RemembersEveryPath(Writer):
    """Keeps an index of the paths that it has written, and never takes one out."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        index = volume / "..index"
        known = index.read_text().split("\0") if index.exists() else []
        super().write(volume, payload, mount_points)
        index.write_text("\0".join(sorted({*known, *payload.files})))
