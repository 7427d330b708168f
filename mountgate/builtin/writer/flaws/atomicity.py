"""Writers whose updates can be seen half done."""

import os
import stat
import time
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.payload import FileSet
from mountgate.builtin.writer.flaws.live import live_files
from mountgate.builtin.writer.reference import DATA, Writer, files_in
from mountgate.node.kernel.syscalls import libc

_WINDOW_SECONDS = 0.001
"""The shortest window that racing readers are to catch."""
_PR_GET_SECCOMP = 21


def _let_racers_see() -> None:
    """Stay in a bad state for a moment, unless this process is stepped: that needs no time."""
    if libc.prctl(_PR_GET_SECCOMP, 0, 0, 0, 0) <= 0:
        time.sleep(_WINDOW_SECONDS)


class WritesInPlace(Writer):
    """Truncates and rewrites the live files, so no directory entry ever changes."""

    def update(self, volume: Path, payload: FileSet) -> None:
        if not (volume / DATA).exists() or live_files(volume).keys() != payload.files.keys():
            super().update(volume, payload)
            return
        (volume / DATA / min(payload.files)).write_bytes(b"")
        _let_racers_see()
        self.fill(volume / DATA, payload)


class UnlinksBeforeLinking(Writer):
    """Replaces ..data as `ln -sfn` once did: by unlink, then symlink."""

    def publish(self, volume: Path, generation: Path) -> None:
        (volume / DATA).unlink(missing_ok=True)
        _let_racers_see()
        (volume / DATA).symlink_to(generation.name)


class RenamesKeyByKey(Writer):
    """Replaces each file atomically, but not all at once (secrets-store-csi-driver#500)."""

    def publish(self, volume: Path, generation: Path) -> None:
        first = min(dict(files_in(generation)), default=None)
        if first and (volume / DATA / first).is_file():
            os.link(generation / first, volume / "..next")
            (volume / "..next").rename(volume / DATA / first)
            _let_racers_see()
        super().publish(volume, generation)


class SetsAccessAfterSwap(Writer):
    """Swaps ..data first, and applies modes and fsGroup afterwards (kubernetes#114461)."""

    def update(self, volume: Path, payload: FileSet) -> None:
        plain = {name: file._replace(mode=0o644) for name, file in payload.files.items()}
        generation = self.stage(volume, FileSet(plain))
        for name in plain:
            os.chown(generation / name, -1, 0)
        self.publish(volume, generation)
        _let_racers_see()
        for name, file in payload.files.items():
            self.set_access(generation / name, self.mode(file, payload.fs_group), payload.fs_group)


class LinksBeforeSwap(Writer):
    """Creates a new key's link before ..data leads to its value (kubernetes#93686)."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        self.link(volume, self.visible_names(payload, mount_points))
        super().write(volume, payload, mount_points)


class RewritesSingleChange(Writer):
    """Rewrites the file in place when only one value has changed."""

    def update(self, volume: Path, payload: FileSet) -> None:
        live = live_files(volume)
        if live.keys() == payload.files.keys():
            group = payload.fs_group
            stale = [n for n, f in payload.files.items() if not self.is_same(live[n], f, group)]
            if len(stale) == 1:
                self.write_file(volume / DATA / stale[0], payload.files[stale[0]], group)
                return
        super().update(volume, payload)


class ScrubsOldGeneration(Writer):
    """Empties the replaced files before it deletes them, under readers that have them open."""

    def sweep(self, volume: Path) -> None:
        for leftover in filter(Path.is_dir, self.leftovers(volume)):
            for _, entry in files_in(leftover):
                os.truncate(entry, 0)
        super().sweep(volume)


class ChangesModeInPlace(Writer):
    """Gives a live file its new mode at once, ahead of the swap that brings the new values."""

    def is_current(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> bool:
        for name, entry in live_files(volume).items():
            if file := payload.files.get(name):
                mode = self.mode(file, payload.fs_group)
                if stat.S_IMODE(entry.stat().st_mode) != mode:
                    os.chmod(entry, mode)
        return super().is_current(volume, payload, mount_points)
