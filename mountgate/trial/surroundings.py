"""The options that say how any subject is run."""

import functools
import os
import sys
from dataclasses import dataclass
from typing import Literal

from mountgate import options
from mountgate.errors import UsageError
from mountgate.locations import PACKAGE
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.sandbox.layout import DISKS, KUBELET_ROOT, PRIVATE, PROGRAMS
from mountgate.node.sandbox.process import Command
from mountgate.options import Options, choice, option, repeatable, switch

_NEEDED = ("/bin/sh", "/usr/bin", "/etc", "/tmp", PRIVATE, DISKS)
_NOT_DISKS = ("/dev", "/proc", "/sys", DISKS, PRIVATE)


@functools.cache
def _real_paths(*paths: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


@dataclass(frozen=True)
class Surroundings(Options):
    setup_cmd: str | None = option("CMD", "run in the node first, and before every teardown")
    env: tuple[str, ...] = repeatable(
        "NAME[=VALUE]", "pass a variable to commands", options.variable
    )
    kubelet_root: str = option(
        "DIR", f"default: {KUBELET_ROOT}", options.absolute_path, KUBELET_ROOT
    )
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
    not_secret: tuple[str, ...] = repeatable(
        "KEY", "a key of your Secrets, such as a user name, whose value may be logged"
    )
    cycles: int | None = option(
        "N", "syncs in each loop (default: 10, or 3 on the real kubelet)", options.count
    )
    timeout: float = option("SECONDS", "for one operation (default: 30)", options.seconds, 30.0)
    no_stepping: bool = switch("hold no system call: a scenario that needs that cannot pass")

    @property
    def carried(self) -> tuple[str, ...]:
        """The host's directories that a node must show, wherever they lie."""
        return _real_paths(os.getcwd(), sys.prefix, sys.base_prefix, str(PACKAGE.parent))

    def validate(self) -> None:
        root, needed = self.kubelet_root, (*self.carried, *_NEEDED)
        for path in needed:
            if is_within(os.path.realpath(path), os.path.realpath(root)):
                raise UsageError(
                    f"The kubelet root {root} starts empty in the node, which would hide {path}."
                )
        named = {"--kubelet-root": [root], "--teardown-dir": self.teardown_dir, "--keep": self.keep}
        for flag, path in ((flag, path) for flag, paths in named.items() for path in paths):
            if path == "/" or any(is_within(path, special) for special in _NOT_DISKS):
                raise UsageError(f"{flag}: {path} is in a part of the node that is not a disk.")
        for directory in self.teardown_dir:
            if held := [path for path in _NEEDED if is_within(path, directory)]:
                raise UsageError(
                    f"--teardown-dir: {directory} holds {held[0]}, which a node needs."
                )
            if is_within(directory, root) or os.path.isfile(directory):
                raise UsageError(
                    f"--teardown-dir: {directory} is not a directory outside the root."
                )
        if both := {*self.keep} & {root, *self.teardown_dir}:
            raise UsageError(f"--keep: {both.pop()} is also a directory that is to be cleaned.")
        if unset := [name for name in self.env if "=" not in name and name not in os.environ]:
            raise UsageError(f"--env {unset[0]}: that variable is not set here. Does sudo drop it?")

    def environment(self) -> dict[str, str]:
        variables = {"PATH": os.environ.get("PATH", os.defpath), "HOME": os.path.expanduser("~")}
        for name, has_value, value in (entry.partition("=") for entry in self.env):
            variables[name] = value if has_value else os.environ[name]
        return variables | {
            "PATH": f"{PROGRAMS}:{variables['PATH']}",
            "KUBELET_ROOT": self.kubelet_root,
        }

    def command(self, line: str) -> Command:
        """Give a user's command line the directory and the environment that it is promised."""
        return Command(line, os.getcwd(), self.environment())
