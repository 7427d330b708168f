"""Writers that deliver the wrong bytes, names, modes or groups."""

import base64
import os
import stat
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.payload import FileSet, PayloadFile
from mountgate.builtin.writer.reference import DATA, Writer


class LeavesValuesEncoded(Writer):
    """Writes each value in base64, as the API serves it."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        super().write_file(path, file._replace(data=base64.b64encode(file.data)), fs_group)


class WritesAsText(Writer):
    """Passes values through a text layer, which changes line endings and binary data."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        text = file.data.decode(errors="replace").replace("\r\n", "\n")
        super().write_file(path, file._replace(data=text.encode()), fs_group)


class SkipsEmptyValues(Writer):
    """Writes no file for a key whose value is empty."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        if file.data:
            super().write_file(path, file, fs_group)


class WritesOneBuffer(Writer):
    """Writes only the first 64 KiB of each value."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        super().write_file(path, file._replace(data=file.data[: 1 << 16]), fs_group)


class SkipsDotfiles(Writer):
    """Does not deliver a key whose name starts with a dot."""

    def link(self, volume: Path, names: Collection[str]) -> None:
        super().link(volume, [name for name in names if not name.startswith(".")])


class SuffixesTemporaryNames(Writer):
    """Writes to NAME.tmp first, which is too long a name for a key of 253 characters."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        temporary = path.with_name(f"{path.name}.tmp")
        super().write_file(temporary, file, fs_group)
        temporary.rename(path)


class DropsLastBatch(Writer):
    """Links keys in batches of 256, and forgets the last, incomplete batch."""

    def link(self, volume: Path, names: Collection[str]) -> None:
        super().link(volume, sorted(names)[: len(names) // 256 * 256 or None])


class FlattensPaths(Writer):
    """Keeps only the last component of an item's path."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        files = {os.path.basename(path): file for path, file in payload.files.items()}
        super().write(volume, payload._replace(files=files), mount_points)


class MakesOneDirectory(Writer):
    """Makes the directory that a file is in, but not those above it."""

    def fill(self, generation: Path, payload: FileSet) -> None:
        self.make_directory(generation, payload.fs_group)
        for name, file in payload.files.items():
            self.make_directory((generation / name).parent, payload.fs_group)
            self.write_file(generation / name, file, payload.fs_group)


class CapsValueSize(Writer):
    """Decodes each value into a buffer of 512 KiB, and drops what does not fit."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        super().write_file(path, file._replace(data=file.data[: 1 << 19]), fs_group)


class AppliesUmask(Writer):
    """Passes the mode to open() and never calls chmod, so the umask takes its share."""

    def mode(self, file: PayloadFile, fs_group: int | None) -> int:
        return super().mode(file, fs_group) & ~0o022


class KeepsDirectoriesPrivate(Writer):
    """Leaves the timestamp directory at mode 0700, as mkdtemp made it."""

    def make_directory(self, path: Path, fs_group: int | None) -> None:
        path.mkdir(mode=0o700, exist_ok=True)


class DropsGroupBits(Writer):
    """Drops the group's permissions from any file that others may not read."""

    def mode(self, file: PayloadFile, fs_group: int | None) -> int:
        mode = file.mode if file.mode & stat.S_IROTH else file.mode & stat.S_IRWXU
        return super().mode(file._replace(mode=mode), fs_group)


class TakesModeZeroForUnset(Writer):
    """Treats mode 0 as if no mode were set, and uses 0400."""

    def mode(self, file: PayloadFile, fs_group: int | None) -> int:
        return super().mode(file._replace(mode=file.mode or 0o400), fs_group)


class GivesAllOneMode(Writer):
    """Gives every file the mode of the first key."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        first = min(payload.files, default="")
        files = {
            name: file._replace(mode=payload.files[first].mode)
            for name, file in payload.files.items()
        }
        super().write(volume, payload._replace(files=files), mount_points)


class AppliesFsGroupOnce(Writer):
    """Applies fsGroup when it first fills a volume, and not on updates (kubernetes#57923)."""

    def stage(self, volume: Path, payload: FileSet) -> Path:
        first = not (volume / DATA).exists()
        return super().stage(volume, payload if first else payload._replace(fs_group=None))


class ReplacesModeForFsGroup(Writer):
    """Sets 0440 for an fsGroup in place of adding it, so a script no longer runs."""

    def mode(self, file: PayloadFile, fs_group: int | None) -> int:
        return file.mode if fs_group is None else 0o440


class TakesGroupZeroForUnset(Writer):
    """Treats `fsGroup: 0` as if no fsGroup were set."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        super().write(volume, payload._replace(fs_group=payload.fs_group or None), mount_points)


class IgnoresHighGroups(Writer):
    """Uses group 0 for an fsGroup that does not fit in 16 bits."""

    def set_access(self, path: Path, mode: int, fs_group: int | None) -> None:
        super().set_access(path, mode, 0 if fs_group and fs_group > 0xFFFF else fs_group)
