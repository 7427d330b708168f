"""Writers whose updates can be seen half done. Each stays that way for one window."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.reference.payload import Payload
from mountgate.builtin.reference.writer import DATA, Writer, files_in

WINDOW_SECONDS = 0.001
"""The shortest window that the race scenarios are to catch."""


class WritesInPlace(Writer):
    """Truncates and rewrites the live files, so no directory entry ever changes."""

    def update(self, volume: Path, payload: Payload) -> None:
        if (
            not (volume / DATA).exists()
            or dict(files_in(volume / DATA)).keys() != payload.files.keys()
        ):
            super().update(volume, payload)
            return
        (volume / DATA / min(payload.files)).write_bytes(b"")
        time.sleep(WINDOW_SECONDS)
        self.fill(volume / DATA, payload)


class UnlinksBeforeLinking(Writer):
    """Replaces ..data as `ln -sfn` once did: by unlink, then symlink."""

    def publish(self, volume: Path, generation: Path) -> None:
        (volume / DATA).unlink(missing_ok=True)
        time.sleep(WINDOW_SECONDS)
        (volume / DATA).symlink_to(generation.name)


class RenamesKeyByKey(Writer):
    """Replaces each file atomically, but not all at once (secrets-store-csi-driver#500)."""

    def publish(self, volume: Path, generation: Path) -> None:
        first = min(dict(files_in(generation)), default=None)
        if first and (volume / DATA / first).is_file():
            os.link(generation / first, volume / "..next")
            (volume / "..next").rename(volume / DATA / first)
            time.sleep(WINDOW_SECONDS)
        super().publish(volume, generation)


class SetsAccessAfterSwap(Writer):
    """Publishes first, and applies modes and fsGroup afterwards (kubernetes#114461)."""

    def update(self, volume: Path, payload: Payload) -> None:
        plain = {name: file._replace(mode=0o644) for name, file in payload.files.items()}
        generation = self.stage(volume, Payload(plain))
        for name in plain:
            os.chown(generation / name, -1, 0)
        self.publish(volume, generation)
        time.sleep(WINDOW_SECONDS)
        for name, file in payload.files.items():
            self.set_access(generation / name, self.mode(file, payload.fs_group), payload.fs_group)


class LinksBeforeSwap(Writer):
    """Links a new key before the generation that holds it is live (kubernetes#93686)."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        self.link(volume, self.visible_names(payload, mount_points))
        super().write(volume, payload, mount_points)
