"""Mistakes that show with one hazard of an update, and with no other."""

import errno
import os
import posixpath
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from mountgate.builtin.payload import Cluster, File, Payload
from mountgate.builtin.writer.projector import Projector
from mountgate.builtin.writer.reference import DATA, Writer, directories_above, files_in, remove
from mountgate.kube.manifest.objects import ConfigMap, Secret


def _live_files(volume: Path) -> dict[str, os.DirEntry[str]]:
    return dict(files_in(volume / DATA)) if (volume / DATA).exists() else {}


class TrustsItsLockFile(Writer):
    """Takes a lock file for a writer at work, although its maker is dead."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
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


class MakesRoomWhenFull(Writer):
    """Deletes the live generation if there is no space for the next, and tries again."""

    def stage(self, volume: Path, payload: Payload) -> Path:
        try:
            return super().stage(volume, payload)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        remove((volume / DATA).resolve())
        return super().stage(volume, payload)


class ExpectsOnlyAFullDisk(Writer):
    """Gives up when a write finds no space, and carries on after any other error."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        try:
            super().write_file(path, file, fs_group)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise


class ComparesShorterLength(Writer):
    """Compares two values only as far as the shorter goes, as a careless memcmp does."""

    def is_same(self, entry: os.DirEntry[str], file: File, fs_group: int | None) -> bool:
        stored = Path(entry).read_bytes()
        length = min(len(stored), len(file.data))
        is_alike = stored[:length] == file.data[:length] and bool(stored) == bool(file.data)
        return is_alike and super().is_same(entry, file._replace(data=stored), fs_group)


@dataclass
class PrunesOnlyLaterLinks(Writer):
    """Notes the links that updates add, and prunes only those. The first payload's stay."""

    added: set[Path] = field(default_factory=set)

    def link(self, volume: Path, names: Collection[str]) -> None:
        there = {volume / name for name in os.listdir(volume) if not name.startswith("..")}
        if there:
            self.added |= {volume / name for name in names} - there
        super().link(volume, names)

    def prune(self, paths: list[Path]) -> None:
        super().prune([path for path in paths if path in self.added])


class UpdatesOrPrunes(Writer):
    """Looks for removed keys only if no value has changed, in an `else`."""

    has_new_value = False

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        self.has_new_value = any(
            name in payload.files and Path(entry).read_bytes() != payload.files[name].data
            for name, entry in _live_files(volume).items()
        )
        super().write(volume, payload, mount_points)

    def prune(self, paths: list[Path]) -> None:
        if not self.has_new_value:
            super().prune(paths)


class ChangesModeInPlace(Writer):
    """Gives a live file its new mode at once, ahead of the swap that brings the new values."""

    def is_current(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> bool:
        for name, entry in _live_files(volume).items():
            if file := payload.files.get(name):
                mode = self.mode(file, payload.fs_group)
                if stat.S_IMODE(entry.stat().st_mode) != mode:
                    os.chmod(entry, mode)
        return super().is_current(volume, payload, mount_points)


@dataclass
class CachesConfigMaps(Projector):
    """Watches Secrets for changes, and fetches a ConfigMap only once."""

    fetched: dict[str, ConfigMap] = field(default_factory=dict)

    def find(
        self, cluster: Cluster, kind: str, namespace: str, name: str
    ) -> Secret | ConfigMap | None:
        found = super().find(cluster, kind, namespace, name)
        if isinstance(found, ConfigMap):
            return self.fetched.setdefault(found.metadata.uid, found)
        return found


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


class IgnoresHighGroups(Writer):
    """Takes an fsGroup that does not fit in 16 bits for a mistake, and uses group 0."""

    def set_access(self, path: Path, mode: int, fs_group: int | None) -> None:
        super().set_access(path, mode, 0 if fs_group and fs_group > 0xFFFF else fs_group)


class SparesOnlyTopMountPoints(Writer):
    """Compares the names at the top with whole mount paths, and so removes `a` for `a/b`."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        super().write(volume, payload, mount_points)
        known = {*mount_points, *(path.partition("/")[0] for path in payload.files)}
        for name in os.listdir(volume):
            if name not in known and not name.startswith(".."):
                remove(volume / name)


class RemovesFilesFromSubdirectories(Writer):
    """Minds mount points at the top, and takes any file in a real directory below for a stray."""

    def stale_paths(
        self, volume: Path, names: Collection[str], mount_points: Collection[str]
    ) -> list[Path]:
        strays = [
            Path(entry)
            for directory in directories_above(mount_points)
            for entry in os.scandir(posixpath.join(volume, directory))
            if entry.is_file(follow_symlinks=False)
        ]
        return [*super().stale_paths(volume, names, mount_points), *strays]


class ComparesFirstBatch(Writer):
    """Compares the names of all files, and the values of the first 256."""

    def holds(self, generation: Path, payload: Payload) -> bool:
        found = dict(files_in(generation)) if generation.exists() else None
        if found is None or found.keys() != payload.files.keys():
            return False
        batch = sorted(found)[:256]
        return all(self.is_same(found[n], payload.files[n], payload.fs_group) for n in batch)


class SortsGenerationsAsText(Writer):
    """Numbers generations with two digits, and keeps the last in the order of their names."""

    def stage(self, volume: Path, payload: Payload) -> Path:
        numbers = (int(path.name[2:]) for path in volume.glob("..[0-9]*"))
        generation = volume / f"..{max(numbers, default=0) + 1:02}"
        generation.mkdir(0o700)
        self.fill(generation, payload)
        return generation

    def leftovers(self, volume: Path) -> list[Path]:
        return sorted(volume.glob("..[0-9]*"))[:-1]
