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
    teardown_cmd: str | None = option(
        "CMD", "the reset or uninstall command to test, as a shell command line"
    )

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        if not (line := self.teardown_cmd):
            return []
        driver = TeardownCommand(surroundings.command(line))
        return [Subject("--teardown-cmd", line, driver, surroundings, ["teardown"])]


_SCOPES = {
    "unmount": "the command did not have to delete anything",
    "uninstall": (
        "the command was allowed to remove what --setup-cmd installed, "
        "and a symlink to the kubelet root"
    ),
}


@dataclass(frozen=True)
class TeardownSettings(Settings):
    teardown_scope: Literal["clean", "unmount", "uninstall"] = choice(
        ("clean", "unmount", "uninstall"),
        "what the command is for: `clean` (the default) unmounts and empties the kubelet root; "
        "`unmount` only unmounts; `uninstall` may also remove what --setup-cmd installed",
        "clean",
    )
    teardown_dir: tuple[str, ...] = repeatable(
        "DIR",
        "a directory besides the kubelet root that the command cleans, such as /run/k3s",
        options.absolute_path,
    )
    keep: tuple[str, ...] = repeatable(
        "PATH",
        "a file or directory that the command must not delete or unmount",
        options.absolute_path,
    )

    def validate(self, kubelet_root: str) -> None:
        for flag, paths in (("--teardown-dir", self.teardown_dir), ("--keep", self.keep)):
            for path in paths:
                require_disk(flag, path)
        for directory in self.teardown_dir:
            if held := [path for path in NEEDED if is_within(path, directory)]:
                raise UsageError(
                    f"--teardown-dir: {directory} contains {held[0]}, which a node needs."
                )
            if is_within(directory, kubelet_root) or os.path.isfile(directory):
                raise UsageError(
                    f"--teardown-dir: {directory} must be a directory outside the kubelet root."
                )
        if both := {*self.keep} & {kubelet_root, *self.teardown_dir}:
            raise UsageError(f"--keep: {both.pop()} is also a directory that is to be cleaned.")

    def narrowed(self) -> Iterator[str]:
        if scope := _SCOPES.get(self.teardown_scope):
            yield f"With --teardown-scope {self.teardown_scope}, {scope}."
        if self.teardown_dir:
            directories = ", ".join(self.teardown_dir)
            yield f"With --teardown-dir, the command was also allowed to empty {directories}."

    def waived(self) -> Collection[str]:
        return ["deletion"] if self.teardown_scope == "unmount" else []
