"""Have --writer-cmd write the reference node's volumes, in place of its own writer."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from mountgate.builtin.payload import FailedWrite, FileSet
from mountgate.builtin.writer.reference import Writer
from mountgate.errors import SetupError
from mountgate.node.sandbox.process import Command
from mountgate.node.supervision.child import NOT_RUNNABLE
from mountgate.trial.driver.command import describe_failure, run
from mountgate.trial.driver.writes import Journal


class CommandWriter(Writer):
    def __init__(self, command: Command) -> None:
        self._command = command
        self._journal = Journal()

    def write(self, volume: Path, payload: FileSet, mount_points: Collection[str]) -> None:
        request = {
            "files": {
                path: {"data": file.data, "mode": file.mode} for path, file in payload.files.items()
            },
            "fsGroup": payload.fs_group,
            "mountPoints": sorted(mount_points),
        }
        stdin = msgspec.json.encode(request) + b"\n"
        with self._journal.noting(str(volume), stdin, payload.files, mount_points):
            status = run(self._command, stdin, {"VOLUME_DIR": str(volume)})
        if status in NOT_RUNNABLE:
            raise SetupError(f"{describe_failure(self._command, status)}.")
        if status:
            raise FailedWrite(describe_failure(self._command, status))
