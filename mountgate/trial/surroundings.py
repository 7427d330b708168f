"""The options that say how any subject is run."""

import argparse
import functools
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from mountgate import options
from mountgate.errors import UsageError
from mountgate.locations import PACKAGE
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.sandbox import mount_tools
from mountgate.node.sandbox.layout import DISKS, KUBELET_ROOT, PRIVATE, PROGRAMS
from mountgate.node.sandbox.process import Command
from mountgate.options import Options, option, repeatable, switch
from mountgate.text import counted

NEEDED = ("/bin/sh", "/usr/bin", "/etc", "/tmp", PRIVATE, DISKS)
_NOT_DISKS = ("/dev", "/proc", "/sys", DISKS, PRIVATE)


@functools.cache
def _real_paths(*paths: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


def require_disk(flag: str, path: str) -> None:
    if path == "/" or any(is_within(path, special) for special in _NOT_DISKS):
        raise UsageError(
            f"{flag}: {path} is in a part of the node that is not a disk, such as /dev."
        )


def can_be_stub(name: str) -> bool:
    try:
        return "," not in _program_names(name)
    except argparse.ArgumentTypeError:
        return False


def _program_names(text: str) -> str:
    for name in text.split(","):
        if "/" in name:
            raise argparse.ArgumentTypeError(
                f"expected the name of a program without its directory, got {name!r}"
            )
        if not re.fullmatch(r"\w[\w.+@:-]{0,200}", name, re.ASCII):
            raise argparse.ArgumentTypeError(
                f"expected names of programs, such as docker,iptables, got {text!r}"
            )
        if name in ("sh", os.path.basename(os.path.realpath("/bin/sh"))):
            raise argparse.ArgumentTypeError(f"{name} runs your command, so it cannot be a stub")
    return text


@dataclass(frozen=True)
class Settings(Options):
    """The options of one profile, which say more about what is asked of its subjects."""

    def validate(self, kubelet_root: str) -> None:
        """Raise `UsageError` for values that cannot work."""

    def narrowed(self) -> Iterable[str]:
        """Return a sentence for each way in which they ask less than the defaults do."""
        return ()

    def waived(self) -> Collection[str]:
        """Return the `needs` of those scenarios that do not apply with these values."""
        return ()


S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Surroundings(Options):
    setup_cmd: str | None = option(
        "CMD", "a command to run in each test node when it starts, and again before every teardown"
    )
    env: tuple[str, ...] = repeatable(
        "NAME[=VALUE]", "pass an environment variable to your commands", options.variable
    )
    stub: tuple[str, ...] = repeatable(
        "NAME[,NAME...]",
        "these programs do nothing in the node and exit 0. Their calls are shown with a failure",
        _program_names,
    )
    """One name to an entry, however they were given."""
    mount_tools: str | None = option(
        "DIR",
        "take mount, umount, findmnt and mountpoint from DIR, which has util-linux or busybox",
        lambda text: os.path.realpath(options.not_empty(text)),
    )
    kubelet_root: str = option(
        "DIR",
        f"the kubelet's root directory (default: {KUBELET_ROOT})",
        options.absolute_path,
        KUBELET_ROOT,
    )
    not_secret: tuple[str, ...] = repeatable(
        "KEY", "a key of your Secrets, such as a user name, whose value may be logged"
    )
    cycles: int | None = option(
        "N",
        "how many times a scenario repeats its sync (default: 10, or 3 on the real kubelet)",
        options.count,
    )
    timeout: float = option(
        "SECONDS",
        "how long one operation, such as a sync or a teardown, may take (default: 30)",
        options.seconds,
        30.0,
    )
    no_stepping: bool = switch(
        "never pause your program between its system calls; scenarios that need that cannot pass"
    )

    settings: tuple[Settings, ...] = ()

    def __post_init__(self) -> None:
        names = (name for listed in self.stub for name in listed.split(","))
        object.__setattr__(self, "stub", tuple(dict.fromkeys(names)))

    def of(self, kind: type[S]) -> S:
        """Return one profile's own options."""
        return next((each for each in self.settings if isinstance(each, kind)), kind())

    def as_arguments(self) -> list[str]:
        return super().as_arguments() + [w for each in self.settings for w in each.as_arguments()]

    def narrowed(self) -> Iterator[str]:
        """Yield a sentence for each option that has a run ask less than the defaults do."""
        if self.no_stepping:
            yield "With --no-stepping, the program was not checked between its system calls."
        if self.stub:
            yield f"With --stub, these programs did nothing: {', '.join(self.stub)}."
        if self.mount_tools:
            yield mount_tools.described(self.mount_tools)
        for each in self.settings:
            yield from each.narrowed()
        if self.not_secret:
            yield f"With --not-secret, {', '.join(self.not_secret)} was not searched for."
        if self.cycles:
            yield f"With --cycles, each scenario's loop had {counted(self.cycles, 'sync')}."

    @property
    def carried(self) -> tuple[str, ...]:
        """The host's directories that a node must show, wherever they lie."""
        tools = [self.mount_tools] if self.mount_tools else []
        return _real_paths(os.getcwd(), sys.prefix, sys.base_prefix, str(PACKAGE.parent), *tools)

    def validate(self) -> None:
        root, needed = self.kubelet_root, (*self.carried, *NEEDED)
        for path in needed:
            if is_within(os.path.realpath(path), os.path.realpath(root)):
                raise UsageError(
                    f"The kubelet root {root} starts empty in the node, which would hide {path}."
                )
        require_disk("--kubelet-root", root)
        if self.mount_tools:
            mount_tools.commands(self.mount_tools)
            if is_within(os.path.realpath(root), self.mount_tools):
                raise UsageError(f"The kubelet root {root} would hide a part of --mount-tools.")
        for each in self.settings:
            each.validate(root)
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
