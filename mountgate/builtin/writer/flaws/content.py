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
    """Takes an empty value for no value."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        if file.data:
            super().write_file(path, file, fs_group)


class WritesOneBuffer(Writer):
    """Copies one 64 KiB buffer, and does not loop."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        super().write_file(path, file._replace(data=file.data[: 1 << 16]), fs_group)


class SkipsDotfiles(Writer):
    """Takes every name with a leading dot for one of its own."""

    def link(self, volume: Path, names: Collection[str]) -> None:
        super().link(volume, [name for name in names if not name.startswith(".")])


class SuffixesTemporaryNames(Writer):
    """Writes to NAME.tmp first, which is too long a name when the key is."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        temporary = path.with_name(f"{path.name}.tmp")
        super().write_file(temporary, file, fs_group)
        temporary.rename(path)


class DropsLastBatch(Writer):
    """Links a large payload in batches of 256, and forgets the remainder."""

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
