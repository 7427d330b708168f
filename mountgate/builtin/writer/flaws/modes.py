"""Writers that give a file the wrong mode or group."""

import stat
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.payload import File, Payload
from mountgate.builtin.writer.reference import DATA, Writer


class AppliesUmask(Writer):
    """Passes the mode to open() and never calls chmod, so the umask takes its share."""

    def mode(self, file: File, fs_group: int | None) -> int:
        return super().mode(file, fs_group) & ~0o022


class KeepsDirectoriesPrivate(Writer):
    """Leaves a generation at the 0700 that mkdtemp gave it."""

    def make_directory(self, path: Path, fs_group: int | None) -> None:
        path.mkdir(mode=0o700, exist_ok=True)


class DropsGroupBits(Writer):
    """Takes a file that others may not read for one that only its owner may."""

    def mode(self, file: File, fs_group: int | None) -> int:
        mode = file.mode if file.mode & stat.S_IROTH else file.mode & stat.S_IRWXU
        return super().mode(file._replace(mode=mode), fs_group)


class TakesModeZeroForUnset(Writer):
    """Tests a mode for truth, and falls back on 0400."""

    def mode(self, file: File, fs_group: int | None) -> int:
        return super().mode(file._replace(mode=file.mode or 0o400), fs_group)


class GivesAllOneMode(Writer):
    """Takes the mode of the first key for that of the whole volume."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        first = min(payload.files, default="")
        files = {
            name: file._replace(mode=payload.files[first].mode)
            for name, file in payload.files.items()
        }
        super().write(volume, payload._replace(files=files), mount_points)


class AppliesFsGroupOnce(Writer):
    """Applies fsGroup to the first payload and to no later one (kubernetes#57923)."""

    def stage(self, volume: Path, payload: Payload) -> Path:
        first = not (volume / DATA).exists()
        return super().stage(volume, payload if first else payload._replace(fs_group=None))


class ReplacesModeForFsGroup(Writer):
    """Sets 0440 for an fsGroup in place of adding it, so a script no longer runs."""

    def mode(self, file: File, fs_group: int | None) -> int:
        return file.mode if fs_group is None else 0o440


class TakesGroupZeroForUnset(Writer):
    """Tests an fsGroup for truth."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        super().write(volume, payload._replace(fs_group=payload.fs_group or None), mount_points)


class IgnoresHighGroups(Writer):
    """Takes an fsGroup that does not fit in 16 bits for a mistake, and uses group 0."""

    def set_access(self, path: Path, mode: int, fs_group: int | None) -> None:
        super().set_access(path, mode, 0 if fs_group and fs_group > 0xFFFF else fs_group)
