"""Describe a process that is held, and its parents up to the first that the subject started."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

_SHELLS = ("sh", "ash", "bash", "busybox", "dash", "ksh", "mksh", "zsh")
_SCRIPT_DESCRIPTORS = (255, 10, 11)
"""Where bash, and the other shells, keep the script that they are reading."""
_LARGEST_SCRIPT = 1 << 20


class Script(NamedTuple):
    path: str
    text: str


class Program(NamedTuple):
    arguments: tuple[str, ...]
    script: Script | None = None
    """If it is a shell that runs one."""


class Lineages:
    def __init__(self) -> None:
        self._own = _arguments(os.getpid())
        self._known: dict[int, tuple[tuple[Program, ...], set[str]]] = {}
        self._replaced: dict[int, tuple[Program, ...]] = {}
        """What a process was before its last `exec`, since a script that ends so is its origin."""

    def of(self, thread: int) -> tuple[Program, ...]:
        """Return the process first, and then its parents. mountgate's own are left out."""
        return self._described(thread)[0]

    def outputs_of(self, thread: int) -> set[str]:
        """Return the pipes that its first ancestor prints to, such as `pipe:[4711]`."""
        return self._described(thread)[1]

    def note_exec(self, thread: int) -> None:
        # The script is read now, since an uninstaller may delete it before it does harm.
        self._replaced[thread] = self.of(thread)
        del self._known[thread]

    def note_exit(self, thread: int) -> None:
        self._known.pop(thread, None)
        self._replaced.pop(thread, None)

    def _described(self, thread: int) -> tuple[tuple[Program, ...], set[str]]:
        if thread not in self._known:
            self._known[thread] = self._describe(thread)
        return self._known[thread]

    def _describe(self, thread: int) -> tuple[tuple[Program, ...], set[str]]:
        above: tuple[Program, ...] = ()
        outputs: set[str] = set()
        with contextlib.suppress(OSError):  # The parent has ended meanwhile.
            if (parent := _parent_of(thread)) > 1:
                above, outputs = self._described(parent)
        above = self._replaced.get(thread, above)
        outputs = outputs or {_link(thread, 1), _link(thread, 2)} - {"", "/dev/null"}
        arguments = _arguments(thread)
        if arguments == self._own or (above and above[0].arguments == arguments):  # A subshell.
            return above, outputs
        return (Program(arguments, _script(thread, arguments)), *above), outputs


def _parent_of(thread: int) -> int:
    return int(Path(f"/proc/{thread}/stat").read_bytes().rpartition(b") ")[2].split()[1])


def _arguments(thread: int) -> tuple[str, ...]:
    words = Path(f"/proc/{thread}/cmdline").read_bytes().removesuffix(b"\0").split(b"\0")
    return tuple(map(os.fsdecode, words))


def _link(thread: int, descriptor: int) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{thread}/fd/{descriptor}")
    return ""


def _script(thread: int, arguments: tuple[str, ...]) -> Script | None:
    if os.path.basename(arguments[0]) not in _SHELLS:
        return None
    named = {os.path.basename(word): word for word in reversed(arguments[1:])}
    for descriptor in _SCRIPT_DESCRIPTORS:
        name = os.path.basename(_link(thread, descriptor).removesuffix(" (deleted)"))
        link = f"/proc/{thread}/fd/{descriptor}"
        if name in named and os.path.isfile(link):
            with open(link, errors="replace") as file:
                return Script(named[name], file.read(_LARGEST_SCRIPT))
    return None
