"""Writers that deliver the wrong bytes or names."""

import os
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.payload import File, Payload
from mountgate.builtin.writer.reference import Writer


class WritesAsText(Writer):
    """Passes values through a text layer, which changes line endings and binary data."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        text = file.data.decode(errors="replace").replace("\r\n", "\n")
        super().write_file(path, file._replace(data=text.encode()), fs_group)


class SkipsEmptyValues(Writer):
    """Writes no file for a key whose value is empty."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        if file.data:
            super().write_file(path, file, fs_group)


class WritesOneBuffer(Writer):
    """Writes only the first 64 KiB of each value."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        super().write_file(path, file._replace(data=file.data[: 1 << 16]), fs_group)


class SkipsDotfiles(Writer):
    """Does not deliver a key whose name starts with a dot."""

    def link(self, volume: Path, names: Collection[str]) -> None:
        super().link(volume, [name for name in names if not name.startswith(".")])


class SuffixesTemporaryNames(Writer):
    """Writes to NAME.tmp first, which is too long a name for a key of 253 characters."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        temporary = path.with_name(f"{path.name}.tmp")
        super().write_file(temporary, file, fs_group)
        temporary.rename(path)


class DropsLastBatch(Writer):
    """Links keys in batches of 256, and forgets the last, incomplete batch."""

    def link(self, volume: Path, names: Collection[str]) -> None:
        super().link(volume, sorted(names)[: len(names) // 256 * 256 or None])


class FlattensPaths(Writer):
    """Keeps only the last component of an item's path."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        files = {os.path.basename(path): file for path, file in payload.files.items()}
        super().write(volume, payload._replace(files=files), mount_points)


class MakesOneDirectory(Writer):
    """Makes the directory that a file is in, but not those above it."""

    def fill(self, generation: Path, payload: Payload) -> None:
        self.make_directory(generation, payload.fs_group)
        for name, file in payload.files.items():
            self.make_directory((generation / name).parent, payload.fs_group)
            self.write_file(generation / name, file, payload.fs_group)


class CapsValueSize(Writer):
    """Decodes each value into a buffer of 512 KiB, and drops what does not fit."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        super().write_file(path, file._replace(data=file.data[: 1 << 19]), fs_group)
