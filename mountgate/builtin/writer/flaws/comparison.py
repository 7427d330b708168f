"""Writers that misjudge whether a payload has changed."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from mountgate.builtin.payload import FileSet, PayloadFile
from mountgate.builtin.writer.reference import DATA, Writer, files_in


class ComparesSizes(Writer):
    """Misses an update if the new value is as long as the old one."""

    def is_same(self, entry: os.DirEntry[str], file: PayloadFile, fs_group: int | None) -> bool:
        return entry.stat().st_size == len(file.data)


class ComparesOneBuffer(Writer):
    """Misses an update that leaves the first 64 KiB of a value unchanged."""

    def is_same(self, entry: os.DirEntry[str], file: PayloadFile, fs_group: int | None) -> bool:
        return Path(entry).read_bytes()[: 1 << 16] == file.data[: 1 << 16]


class ComparesShorterLength(Writer):
    """Compares two values only as far as the shorter goes, as a careless memcmp does."""

    def is_same(self, entry: os.DirEntry[str], file: PayloadFile, fs_group: int | None) -> bool:
        stored = Path(entry).read_bytes()
        length = min(len(stored), len(file.data))
        is_alike = stored[:length] == file.data[:length] and bool(stored) == bool(file.data)
        return is_alike and super().is_same(entry, file._replace(data=stored), fs_group)


class ComparesTrimmedValues(Writer):
    """Compares as a shell's $(cat FILE) does, without the final newlines."""

    def is_same(self, entry: os.DirEntry[str], file: PayloadFile, fs_group: int | None) -> bool:
        return Path(entry).read_bytes().rstrip(b"\n") == file.data.rstrip(b"\n")


class ComparesAsText(Writer):
    """Decodes values to compare them, so that all bytes that are not text look alike."""

    def is_same(self, entry: os.DirEntry[str], file: PayloadFile, fs_group: int | None) -> bool:
        stored = Path(entry).read_bytes()
        is_alike = stored.decode(errors="replace") == file.data.decode(errors="replace")
        return is_alike and super().is_same(entry, file._replace(data=stored), fs_group)


class IgnoresModeChanges(Writer):
    """Misses an update that changes only a file's mode."""

    def is_same(self, entry: os.DirEntry[str], file: PayloadFile, fs_group: int | None) -> bool:
        return Path(entry).read_bytes() == file.data


class ComparesFirstKey(Writer):
    """Misses an update that leaves the first key unchanged."""

    def holds(self, generation: Path, payload: FileSet) -> bool:
        for name, file in payload.files.items():
            return (generation / name).is_file() and (generation / name).read_bytes() == file.data
        return super().holds(generation, payload)


class ComparesFirstBatch(Writer):
    """Compares the names of all files, and the values of the first 256."""

    def holds(self, generation: Path, payload: FileSet) -> bool:
        found = dict(files_in(generation)) if generation.exists() else None
        if found is None or found.keys() != payload.files.keys():
            return False
        batch = sorted(found)[:256]
        return all(self.is_same(found[n], payload.files[n], payload.fs_group) for n in batch)


class ComparesValuesWithoutNames(Writer):
    """Compares a checksum of all values, and so misses an update that only renames a key."""

    def holds(self, generation: Path, payload: FileSet) -> bool:
        if not generation.exists():
            return False
        stored = (
            Path(generation, name).read_bytes() for name in sorted(dict(files_in(generation)))
        )
        wanted = (file.data for _, file in sorted(payload.files.items()))
        return b"".join(stored) == b"".join(wanted)


class SkipsEmptyPayload(Writer):
    """Returns early when there is nothing to write, and so removes nothing."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        if payload.files:
            super().write(volume, payload, mount_points)


class RewritesEverySync(Writer):
    """Writes a new timestamp directory at every sync, whether or not anything has changed."""

    def is_current(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> bool:
        return False


@dataclass
class TrustsItsMemory(Writer):
    """Compares an update with what it last wrote, so it never repairs damage on the disk."""

    written: dict[Path, FileSet] = field(default_factory=dict)

    def is_current(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> bool:
        previous, self.written[volume] = self.written.get(volume), payload
        return previous == payload


class LinksOnlyAtFirst(Writer):
    """Links the keys that a volume starts with, and none that are added later."""

    def link(self, volume: Path, names: Collection[str]) -> None:
        if all(name.startswith("..") for name in os.listdir(volume)):
            super().link(volume, names)


class LinksOnlyOnChange(Writer):
    """Does not repair a deleted link unless a value changes too (kubernetes#121472)."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        if not self.is_current(volume, payload, mount_points):
            super().write(volume, payload, mount_points)


class TripsOverTypeChange(Writer):
    """Fails when an update turns a file into a directory, or a directory into a file."""

    def is_current(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> bool:
        for name, file in payload.files.items():
            try:
                if (volume / DATA / name).read_bytes() != file.data:
                    break
            except FileNotFoundError:
                break
        return super().is_current(volume, payload, mount_points)
