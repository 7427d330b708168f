"""Writers that let a secret be read where it should not."""

import base64
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.paths import directories_above
from mountgate.builtin.payload import File, Payload
from mountgate.builtin.writer.reference import Writer


class StagesSecretOpenly(Writer):
    """Writes each file with mode 0644, and gives it its own mode afterwards."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        path.write_bytes(file.data)
        self.set_access(path, self.mode(file, fs_group), fs_group)


class NarrowsModeAfterCreating(Writer):
    """Sets a file's mode before it writes, but after anybody may have opened the file."""

    def write_file(self, path: Path, file: File, fs_group: int | None) -> None:
        path.touch()
        self.set_access(path, self.mode(file, fs_group), fs_group)
        path.write_bytes(file.data)


class AppliesFsGroupAfterStaging(Writer):
    """Stages files in group 0 with their own modes, and applies an fsGroup before the swap."""

    def stage(self, volume: Path, payload: Payload) -> Path:
        generation = super().stage(volume, payload._replace(fs_group=None))
        for name in ("", *directories_above(payload.files)):
            self.make_directory(generation / name, payload.fs_group)
        for name, file in payload.files.items():
            self.set_access(generation / name, self.mode(file, payload.fs_group), payload.fs_group)
        return generation


class LeavesPayloadInTmp(Writer):
    """Keeps the last payload in /tmp, in base64."""

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        values = b"".join(file.data for file in payload.files.values())
        (copy := Path("/tmp", f"last-{volume.name}")).touch(0o600)
        copy.write_bytes(base64.encodebytes(values))
        super().write(volume, payload, mount_points)
