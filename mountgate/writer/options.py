"""--writer-cmd: a user's command in place of the reference node's own writer."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mountgate.builtin.driver import Builtin
from mountgate.builtin.mounts.lifecycle import FailedWrite
from mountgate.builtin.payload import Payload
from mountgate.builtin.writer.reference import Writer
from mountgate.errors import SetupError, UsageError
from mountgate.node.sandbox.process import Command
from mountgate.options import choice, option, repeatable
from mountgate.trial.driver.command import NOT_RUNNABLE, describe_failure, run
from mountgate.trial.subject import Kind, Subject
from mountgate.trial.surroundings import Surroundings

_FEATURES = ("data-symlink",)


@dataclass(frozen=True)
class WriterCommandKind(Kind):
    profiles = ("writer",)

    writer_cmd: str | None = option("CMD", "a volume writer, run inside the reference node")
    features: tuple[str, ...] = repeatable(
        "LIST", "optional features of --writer-cmd: data-symlink"
    )

    without: str | None = choice(("fs-group",), "judge --writer-cmd without this, and say so")

    def subjects(self, surroundings: Surroundings) -> list[Subject]:
        features = " ".join(self.features).replace(",", " ").split()
        if not (line := self.writer_cmd):
            if features or self.without:
                flag = "--features" if features else "--without"
                raise UsageError(f"{flag} describes a --writer-cmd, and none is given.")
            return []
        if unknown := [name for name in features if name not in _FEATURES]:
            raise UsageError(f"--features: a writer can declare data-symlink, not {unknown[0]!r}.")
        node = Builtin(line, self.profiles, (), CommandWriter(surroundings.command(line)), features)
        return [
            Subject(
                "--writer-cmd",
                line,
                self.profiles,
                node,
                surroundings,
                modules=(__name__,),
                runs_in_reference=True,
                lacks=[self.without] if self.without else [],
            )
        ]


class CommandWriter(Writer):
    def __init__(self, command: Command) -> None:
        self._command = command

    def write(self, volume: Path, payload: Payload, mount_points: Collection[str]) -> None:
        request = {
            "files": {
                path: {"data": file.data, "mode": file.mode} for path, file in payload.files.items()
            },
            "fsGroup": payload.fs_group,
            "mountPoints": sorted(mount_points),
        }
        stdin = msgspec.json.encode(request) + b"\n"
        status = run(self._command, stdin, {"VOLUME_DIR": str(volume)})
        if status in NOT_RUNNABLE:
            raise SetupError(f"{describe_failure(self._command, status)}.")
        if status:
            raise FailedWrite(describe_failure(self._command, status))
