"""Writers that let a secret be read where it should not."""

import base64
from collections.abc import Collection
from pathlib import Path

from mountgate.builtin.paths import directories_above
from mountgate.builtin.payload import FileSet, PayloadFile
from mountgate.builtin.writer.reference import Writer


class StagesSecretOpenly(Writer):
    """Writes each file with mode 0644, and sets the requested mode afterwards."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        path.write_bytes(file.data)
        self.set_access(path, self.mode(file, fs_group), fs_group)


class NarrowsModeAfterCreating(Writer):
    """Sets a file's mode before it writes, but after anybody may have opened the file."""

    def write_file(self, path: Path, file: PayloadFile, fs_group: int | None) -> None:
        path.touch()
        self.set_access(path, self.mode(file, fs_group), fs_group)
        path.write_bytes(file.data)


class AppliesFsGroupAfterStaging(Writer):
    """Writes files in group 0, whose members can read them until fsGroup is applied."""

    def stage(self, volume: Path, payload: FileSet) -> Path:
        generation = super().stage(volume, payload._replace(fs_group=None))
        for name in ("", *directories_above(payload.files)):
            self.make_directory(generation / name, payload.fs_group)
        for name, file in payload.files.items():
            self.set_access(generation / name, self.mode(file, payload.fs_group), payload.fs_group)
        return generation


class LeavesPayloadInTmp(Writer):
    """Keeps a copy of each volume's contents in /tmp, in base64."""

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        values = b"".join(file.data for file in payload.files.values())
        (copy := Path("/tmp", f"last-{volume.name}")).touch(0o600)
        copy.write_bytes(base64.encodebytes(values))
        super().write(volume, payload, mount_points)
