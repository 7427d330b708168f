"""Write a payload to a directory, so that a reader sees all of one payload or all of the next.

    ..2026_01_31_12_00_00.123456/key     a generation
    ..data -> ..2026_01_31_12_00_00.123456
    key -> ..data/key

This is the kubelet's layout. Unlike the kubelet, the writer works around mount points, and
derives all that it does from what it finds on disk, so it can be killed at any step.

It looks before it makes a call that might change nothing, as each such call is one more state for a
scenario to examine and to interrupt.
"""

import os
import stat
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from mountgate.builtin.paths import directories_above, joined, prefixes, remove
from mountgate.builtin.payload import FileSet, PayloadFile

DATA = "..data"
NEXT_DATA = "..data_tmp"
_OVERWRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


def files_in(directory: str | Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything but directories, by relative path."""
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from ((f"{entry.name}/{rest}", leaf) for rest, leaf in files_in(entry.path))
            else:
                yield entry.name, entry


class Writer:
    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        links = self.visible_names(payload, mount_points)
        if not self.is_current(volume, payload, mount_points):
            self.update(volume, payload)
        self.link(volume, links)
        self.prune(self.stale_paths(volume, links, mount_points))
        self.sweep(volume)

    def is_current(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> bool:
        return self.holds(joined(volume, DATA), payload)

    def holds(self, generation: Path, payload: FileSet) -> bool:
        try:
            found = dict(files_in(generation))
        except FileNotFoundError:
            return False
        return found.keys() == payload.files.keys() and all(
            self.is_same(found[name], file, payload.fs_group)
            for name, file in payload.files.items()
        )

    def is_same(self, entry: os.DirEntry[str], file: PayloadFile, fs_group: int | None) -> bool:
        if entry.stat(follow_symlinks=False).st_mode != stat.S_IFREG | self.mode(file, fs_group):
            return False
        with open(entry, "rb", buffering=0) as stored:
            return stored.read() == file.data

    def update(self, volume: Path, payload: FileSet) -> None:
        try:
            self.publish(volume, self.stage(volume, payload))
        except OSError:
            self.sweep(volume)  # On a full volume, half a generation would keep it full.
            raise

    def stage(self, volume: Path, payload: FileSet) -> Path:
        now = time.strftime("%Y_%m_%d_%H_%M_%S", time.gmtime())
        generation = volume / f"..{now}.{os.urandom(4).hex()}"
        generation.mkdir(0o700)
        self.fill(generation, payload)
        return generation

    def fill(self, generation: Path, payload: FileSet) -> None:
        for name in ("", *sorted(directories_above(payload.files))):
            self.make_directory(generation / name, payload.fs_group)
        for name, file in payload.files.items():
            self.write_file(generation / name, file, payload.fs_group)

    def make_directory(self, path: Path, fs_group: int | None) -> None:
        if not os.path.isdir(path):
            os.mkdir(path)
        self.set_access(path, 0o755 if fs_group is None else 0o2755, fs_group)

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        mode = self.mode(file, fs_group)
        # Until the chown it is in another group, whose members could open it and keep it open.
        first_mode = mode if fs_group is None else 0o600
        with open(os.open(path, _OVERWRITE, first_mode), "wb") as stored:
            stored.write(file.data)
        if file.owner:
            os.chown(path, file.owner, -1)
        if fs_group is not None or stat.S_IMODE(os.stat(path).st_mode) != mode:
            self.set_access(path, mode, fs_group)

    def mode(self, file: PayloadFile, fs_group: int | None) -> int:
        return file.mode if fs_group is None else file.mode | 0o440

    def set_access(self, path: Path, mode: int, fs_group: int | None) -> None:
        if fs_group is not None:
            os.chown(path, -1, fs_group)
        path.chmod(mode)

    def publish(self, volume: Path, generation: Path) -> None:
        link = joined(volume, NEXT_DATA)
        if os.path.lexists(link):
            link.unlink()
        link.symlink_to(generation.name)
        os.rename(link, joined(volume, DATA))

    def visible_names(self, payload: FileSet, mount_points: Collection[str]) -> set[str]:
        """Where links go: at a path's first component that need not be a real directory."""
        real = directories_above(mount_points)
        firsts = (next((p for p in prefixes(path) if p not in real), "") for path in payload.files)
        return {name for name in firsts if name and name not in mount_points}

    def link(self, volume: Path, names: Collection[str]) -> None:
        for name in names:
            path, target = f"{volume}/{name}", "../" * name.count("/") + f"{DATA}/{name}"
            if not (os.path.islink(path) and os.readlink(path) == target):
                remove(path)
                os.symlink(target, path)

    def stale_paths(
        self, volume: Path, names: Collection[str], mount_points: Collection[str]
    ) -> list[Path]:
        """Our own links that are no longer wanted. Whatever else is here is somebody else's."""
        stale = []
        for directory in ("", *directories_above(mount_points)):
            for entry in os.scandir(joined(volume, directory)):
                name = os.path.join(directory, entry.name)
                unwanted = name not in names and entry.is_symlink()
                if unwanted and os.readlink(entry).endswith(f"{DATA}/{name}"):
                    stale.append(volume / name)
        return stale

    def prune(self, paths: list[Path]) -> None:
        for path in paths:
            if stat.S_ISDIR(path.lstat().st_mode):
                path.rmdir()
            else:
                path.unlink()

    def sweep(self, volume: Path) -> None:
        for leftover in self.leftovers(volume):
            remove(leftover)

    def leftovers(self, volume: Path) -> list[Path]:
        """Every private name but the live generation, whoever left it there."""
        link = joined(volume, DATA)
        live = (DATA, os.readlink(link)) if link.is_symlink() else ()
        return [
            volume / name for name in os.listdir(volume) if name[:2] == ".." and name not in live
        ]
