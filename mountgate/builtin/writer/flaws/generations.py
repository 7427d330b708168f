"""Writers that misjudge what has changed, or what to clean up."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from mountgate.builtin.payload import File, Payload
from mountgate.builtin.writer.reference import DATA, Writer, files_in, remove


class ComparesSizes(Writer):
    """Takes a file of the same length for the same file."""

    def is_same(self, entry: os.DirEntry[str], file: File, fs_group: int | None) -> bool:
        return entry.stat().st_size == len(file.data)


class ComparesOneBuffer(Writer):
    """Compares the first 64 KiB of a file, and does not loop."""

    def is_same(self, entry: os.DirEntry[str], file: File, fs_group: int | None) -> bool:
        return Path(entry).read_bytes()[: 1 << 16] == file.data[: 1 << 16]


class ComparesTrimmedValues(Writer):
    """Compares as a shell's $(cat FILE) does, without the final newlines."""

    def is_same(self, entry: os.DirEntry[str], file: File, fs_group: int | None) -> bool:
        return Path(entry).read_bytes().rstrip(b"\n") == file.data.rstrip(b"\n")


class ComparesAsText(Writer):
    """Decodes values to compare them, so that all bytes that are not text look alike."""

    def is_same(self, entry: os.DirEntry[str], file: File, fs_group: int | None) -> bool:
        stored = Path(entry).read_bytes()
        is_alike = stored.decode(errors="replace") == file.data.decode(errors="replace")
        return is_alike and super().is_same(entry, file._replace(data=stored), fs_group)


class IgnoresModeChanges(Writer):
    """Compares only bytes."""

    def is_same(self, entry: os.DirEntry[str], file: File, fs_group: int | None) -> bool:
        return Path(entry).read_bytes() == file.data


class ComparesFirstKey(Writer):
    """Returns from inside its loop over the keys."""

    def holds(self, generation: Path, payload: Payload) -> bool:
        for name, file in payload.files.items():
            return (generation / name).is_file() and (generation / name).read_bytes() == file.data
        return super().holds(generation, payload)


class ComparesValuesWithoutNames(Writer):
    """Compares all the values in one piece, as a checksum over them would."""

    def holds(self, generation: Path, payload: Payload) -> bool:
        if not generation.exists():
            return False
        stored = (
            Path(generation, name).read_bytes() for name in sorted(dict(files_in(generation)))
        )
        wanted = (file.data for _, file in sorted(payload.files.items()))
        return b"".join(stored) == b"".join(wanted)


class LinksOnlyAtFirst(Writer):
    """Links the keys of the first payload, and none that come later."""

    def link(self, volume: Path, names: Collection[str]) -> None:
        if all(name.startswith("..") for name in os.listdir(volume)):
            super().link(volume, names)


class LeavesDanglingLinks(Writer):
    """Does not remove the link of a key that is gone."""

    def prune(self, paths: list[Path]) -> None:
        pass


class SkipsEmptyPayload(Writer):
    """Returns early when there is nothing to write, and so removes nothing."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        if payload.files:
            super().write(volume, payload, mount_points)


class RewritesEverySync(Writer):
    """Makes a new generation whether or not anything has changed."""

    def is_current(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> bool:
        return False


@dataclass
class TrustsItsMemory(Writer):
    """Compares a payload with the last one that it wrote, not with the disk."""

    written: dict[Path, Payload] = field(default_factory=dict)

    def is_current(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> bool:
        previous, self.written[volume] = self.written.get(volume), payload
        return previous == payload


class LinksOnlyOnChange(Writer):
    """Does not repair a deleted link unless the payload changes too (kubernetes#121472)."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        if not self.is_current(volume, payload, mount_points):
            super().write(volume, payload, mount_points)


class TripsOverTypeChange(Writer):
    """Opens each new path in the old generation, and expects no error but ENOENT."""

    def is_current(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> bool:
        for name, file in payload.files.items():
            try:
                if (volume / DATA / name).read_bytes() != file.data:
                    break
            except FileNotFoundError:
                break
        return super().is_current(volume, payload, mount_points)


class KeepsOldGenerations(Writer):
    """Never deletes a generation."""

    def sweep(self, volume: Path) -> None:
        pass


class KeepsPreviousGeneration(Writer):
    """Keeps one generation for slow readers, and with it the secret that was replaced."""

    def publish(self, volume: Path, generation: Path) -> None:
        previous = (volume / DATA).resolve() if (volume / DATA).exists() else None
        super().publish(volume, generation)
        if previous:
            remove(volume / "..previous")
            previous.rename(volume / "..previous")

    def leftovers(self, volume: Path) -> list[Path]:
        return [path for path in super().leftovers(volume) if path.name != "..previous"]


class KeepsOrphanedGenerations(Writer):
    """Deletes only the generation that it has just replaced (kubernetes#123604)."""

    replaced: Path | None = None

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        self.replaced = None
        super().write(volume, payload, mount_points)

    def publish(self, volume: Path, generation: Path) -> None:
        previous = volume / os.readlink(volume / DATA) if (volume / DATA).exists() else None
        super().publish(volume, generation)
        self.replaced = previous if previous and previous.parent == volume else None

    def leftovers(self, volume: Path) -> list[Path]:
        return [self.replaced] if self.replaced else []


class RemembersEveryPath(Writer):
    """Keeps an index of the paths that it has written, and never takes one out."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        index = volume / "..index"
        known = index.read_text().split("\0") if index.exists() else []
        super().write(volume, payload, mount_points)
        index.write_text("\0".join(sorted({*known, *payload.files})))


class ReusesStagingDirectory(Writer):
    """Stages under a fixed name, and does not empty what a killed writer has left there."""

    def stage(self, volume: Path, payload: Payload) -> Path:
        self.fill(staging := volume / "..staging", payload)
        return staging.rename(volume / f"..{os.urandom(4).hex()}")


class DeletesBeforeWriting(Writer):
    """Makes room by deleting the live generation before the next is written."""

    def stage(self, volume: Path, payload: Payload) -> Path:
        if (volume / DATA).exists():
            remove((volume / DATA).resolve())
        return super().stage(volume, payload)
