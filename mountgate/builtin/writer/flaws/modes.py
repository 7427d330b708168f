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
    """Leaves the timestamp directory at mode 0700, as mkdtemp made it."""

    def make_directory(self, path: Path, fs_group: int | None) -> None:
        path.mkdir(mode=0o700, exist_ok=True)


class DropsGroupBits(Writer):
    """Drops the group's permissions from any file that others may not read."""

    def mode(self, file: File, fs_group: int | None) -> int:
        mode = file.mode if file.mode & stat.S_IROTH else file.mode & stat.S_IRWXU
        return super().mode(file._replace(mode=mode), fs_group)


class TakesModeZeroForUnset(Writer):
    """Treats mode 0 as if no mode were set, and uses 0400."""

    def mode(self, file: File, fs_group: int | None) -> int:
        return super().mode(file._replace(mode=file.mode or 0o400), fs_group)


class GivesAllOneMode(Writer):
    """Gives every file the mode of the first key."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        first = min(payload.files, default="")
        files = {
            name: file._replace(mode=payload.files[first].mode)
            for name, file in payload.files.items()
        }
        super().write(volume, payload._replace(files=files), mount_points)


class AppliesFsGroupOnce(Writer):
    """Applies fsGroup when it first fills a volume, and not on updates (kubernetes#57923)."""

    def stage(self, volume: Path, payload: Payload) -> Path:
        first = not (volume / DATA).exists()
        return super().stage(volume, payload if first else payload._replace(fs_group=None))


class ReplacesModeForFsGroup(Writer):
    """Sets 0440 for an fsGroup in place of adding it, so a script no longer runs."""

    def mode(self, file: File, fs_group: int | None) -> int:
        return file.mode if fs_group is None else 0o440


class TakesGroupZeroForUnset(Writer):
    """Treats `fsGroup: 0` as if no fsGroup were set."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        super().write(volume, payload._replace(fs_group=payload.fs_group or None), mount_points)


class IgnoresHighGroups(Writer):
    """Uses group 0 for an fsGroup that does not fit in 16 bits."""

    def set_access(self, path: Path, mode: int, fs_group: int | None) -> None:
        super().set_access(path, mode, 0 if fs_group and fs_group > 0xFFFF else fs_group)
