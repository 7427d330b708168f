"""The writer behind --writer-cmd: a user's command, in the reference node."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from mountgate.builtin.reference.lifecycle import FailedWrite
from mountgate.builtin.reference.payload import Payload
from mountgate.builtin.reference.writer import Writer
from mountgate.drivers.command import NOT_RUNNABLE, describe_failure, run
from mountgate.errors import SetupError
from mountgate.sandbox.process import Command


class CommandWriter(Writer):
    def __init__(self, command: Command) -> None:
        self._command = command

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        request = {
            "files": {path: file._asdict() for path, file in payload.files.items()},
            "fsGroup": payload.fs_group,
            "mountPoints": sorted(mount_points),
        }
        stdin = msgspec.json.encode(request) + b"\n"
        status = run(self._command, stdin, {"VOLUME_DIR": str(volume)})
        if status in NOT_RUNNABLE:
            raise SetupError(f"{describe_failure(self._command, status)}.")
        if status:
            raise FailedWrite(describe_failure(self._command, status))
