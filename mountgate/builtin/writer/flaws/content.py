"""Writers that deliver the wrong bytes, names or modes."""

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


class AppliesUmask(Writer):
    """Passes the mode to open() and never calls chmod, so the umask takes its share."""

    def mode(self, file: File, fs_group: int | None) -> int:
        return super().mode(file, fs_group) & ~0o022


class KeepsDirectoriesPrivate(Writer):
    """Leaves a generation at the 0700 that mkdtemp gave it."""

    def make_directory(self, path: Path, fs_group: int | None) -> None:
        path.mkdir(mode=0o700, exist_ok=True)


class AppliesFsGroupOnce(Writer):
    """Applies fsGroup to the first payload and to no later one (kubernetes#57923)."""

    def stage(self, volume: Path, payload: Payload) -> Path:
        first = not (volume / "..data").exists()
        return super().stage(volume, payload if first else payload._replace(fs_group=None))


class ReplacesModeForFsGroup(Writer):
    """Sets 0440 for an fsGroup in place of adding it, so a script no longer runs."""

    def mode(self, file: File, fs_group: int | None) -> int:
        return file.mode if fs_group is None else 0o440


class TakesGroupZeroForUnset(Writer):
    """Tests an fsGroup for truth."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        super().write(volume, payload._replace(fs_group=payload.fs_group or None), mount_points)
