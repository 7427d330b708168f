"""Mistakes of trusting the links in a volume, which others may have changed."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.paths import remove
from mountgate.builtin.payload import FileSet
from mountgate.builtin.writer.flaws.live import live_generation
from mountgate.builtin.writer.reference import DATA, Writer


class DeletesThroughRelativeLink(Writer):
    """Deletes a directory outside the volume if a relative ..data leads there, like a kubelet."""

    def publish(self, volume: Path, generation: Path) -> None:
        text = os.readlink(volume / DATA) if (volume / DATA).is_symlink() else ""
        super().publish(volume, generation)
        old = volume / text
        if text.startswith("../") and old.is_dir() and {*os.listdir(old)} <= {*os.listdir(volume)}:
            remove(old)


class DeletesThroughOldLink(Writer):
    """Deletes whatever ..data led to before the swap (kubernetes#60814)."""

    def update(self, volume: Path, payload: FileSet) -> None:
        old = live_generation(volume)
        super().update(volume, payload)
        if old:
            remove(old)

    def is_current(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> bool:
        return (volume / DATA).is_dir() and super().is_current(volume, payload, mount_points)


class DeletesThroughRemovedKey(Writer):
    """Deletes the file that a removed key leads to, and then its link."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        wanted = {path.partition("/")[0] for path in (*payload.files, *mount_points)}
        for link in [path for path in volume.iterdir() if path.is_symlink()]:
            if link.name not in wanted and not link.name.startswith(".."):
                remove(link.resolve())
                link.unlink()
        super().write(volume, payload, mount_points)


class RepairsModesThroughLinks(Writer):
    """Starts each sync by giving every key its mode and group again, wherever its link leads."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        for name, file in payload.files.items():
            with contextlib.suppress(OSError):
                self.set_access(volume / name, self.mode(file, payload.fs_group), payload.fs_group)
        super().write(volume, payload, mount_points)


class StagesThroughLink(Writer):
    """Writes new files in a work directory, even if that has been replaced by a link."""

    def stage(self, volume: Path, payload: FileSet) -> Path:
        (work := volume / "..work").mkdir(0o700, exist_ok=True)
        generation = super().stage(work, payload)
        return generation.rename(volume / generation.name)

    def leftovers(self, volume: Path) -> list[Path]:
        return [path for path in super().leftovers(volume) if path.name != "..work"]
