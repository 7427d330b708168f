"""Writers that do not cope with a failed write, or with being killed."""

import contextlib
import errno
import os
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.paths import remove
from mountgate.builtin.payload import FileSet, PayloadFile
from mountgate.builtin.writer.flaws.live import live_generation
from mountgate.builtin.writer.reference import DATA, Writer


class IgnoresWriteErrors(Writer):
    """Swaps ..data although one of the new files could not be written."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        with contextlib.suppress(OSError):
            super().write_file(path, file, fs_group)


class ExpectsOnlyAFullDisk(Writer):
    """Gives up when a write finds no space, and carries on after any other error."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        try:
            super().write_file(path, file, fs_group)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise


class DeletesBeforeWriting(Writer):
    """Deletes the current timestamp directory before it writes the next."""

    def stage(self, volume: Path, payload: FileSet) -> Path:
        if live := live_generation(volume):
            remove(live)
        return super().stage(volume, payload)


class MakesRoomWhenFull(Writer):
    """Deletes the current timestamp directory if there is no space for the next."""

    def stage(self, volume: Path, payload: FileSet) -> Path:
        try:
            return super().stage(volume, payload)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        remove((volume / DATA).resolve())
        return super().stage(volume, payload)


class ReusesStagingDirectory(Writer):
    """Stages under a fixed name, and does not empty what a killed writer has left there."""

    def stage(self, volume: Path, payload: FileSet) -> Path:
        self.fill(staging := volume / "..staging", payload)
        return staging.rename(volume / f"..{os.urandom(4).hex()}")


class TrustsItsLockFile(Writer):
    """Never updates a volume again once a killed writer has left its lock file there."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        lock = volume / "..lock"
        if lock.is_symlink() and os.readlink(lock) != str(os.getpid()):
            return
        if not lock.is_symlink():
            lock.symlink_to(str(os.getpid()))
        try:
            super().write(volume, payload, mount_points)
        finally:
            lock.unlink()

    def leftovers(self, volume: Path) -> list[Path]:
        return [path for path in super().leftovers(volume) if path.name != "..lock"]
