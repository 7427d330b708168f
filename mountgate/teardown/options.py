"""The options that name a reset or uninstall command, and say what it is meant to clean."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from mountgate import options
from mountgate.errors import UsageError
from mountgate.node.kernel.mountinfo import is_within
from mountgate.options import choice, option, repeatable
from mountgate.teardown.command import TeardownCommand
from mountgate.trial.subject import Reference, Subject, SubjectOptions
from mountgate.trial.surroundings import NEEDED, Settings, Surroundings, require_disk


@dataclass(frozen=True)
class TeardownOptions(SubjectOptions):
    teardown_cmd: str | None = option("CMD", "a reset or uninstall command")

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        if not (line := self.teardown_cmd):
            return []
        driver = TeardownCommand(surroundings.command(line))
        return [Subject("--teardown-cmd", line, driver, surroundings, ["teardown"])]


_SCOPES = {
    "unmount": "no deletion was asked for",
    "uninstall": "it may remove what --setup-cmd installed, and the link to the kubelet root",
}


@dataclass(frozen=True)
class TeardownSettings(Settings):
    teardown_scope: Literal["clean", "unmount", "uninstall"] = choice(
        ("clean", "unmount", "uninstall"),
        "`unmount` asks for no deletion; `uninstall` may also remove what --setup-cmd installed",
        "clean",
    )
    teardown_dir: tuple[str, ...] = repeatable(
        "DIR", "another directory that the teardown cleans, such as /run/k3s", options.absolute_path
    )
    keep: tuple[str, ...] = repeatable(
        "PATH", "state that the teardown must leave", options.absolute_path
    )

    def validate(self, kubelet_root: str) -> None:
        for flag, paths in (("--teardown-dir", self.teardown_dir), ("--keep", self.keep)):
            for path in paths:
                require_disk(flag, path)
        for directory in self.teardown_dir:
            if held := [path for path in NEEDED if is_within(path, directory)]:
                raise UsageError(
                    f"--teardown-dir: {directory} holds {held[0]}, which a node needs."
                )
            if is_within(directory, kubelet_root) or os.path.isfile(directory):
                raise UsageError(
                    f"--teardown-dir: {directory} is not a directory outside the root."
                )
        if both := {*self.keep} & {kubelet_root, *self.teardown_dir}:
            raise UsageError(f"--keep: {both.pop()} is also a directory that is to be cleaned.")

    def narrowed(self) -> Iterator[str]:
        if scope := _SCOPES.get(self.teardown_scope):
            yield f"With --teardown-scope {self.teardown_scope}, {scope}."
        if self.teardown_dir:
            yield f"With --teardown-dir, it may also empty {', '.join(self.teardown_dir)}."

    def waived(self) -> Collection[str]:
        return ["deletion"] if self.teardown_scope == "unmount" else []
