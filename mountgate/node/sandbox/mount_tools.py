"""Give a node the mount programs of another release of util-linux, or busybox's."""

import functools
import os
import shlex
import subprocess
from functools import partial
from pathlib import Path

from mountgate.errors import SetupError, UsageError
from mountgate.node.kernel import forks
from mountgate.node.sandbox import stubs
from mountgate.node.sandbox.layout import PROGRAMS

NAMES = ("mount", "umount", "findmnt", "mountpoint")

_REQUIRED = NAMES[:2]
_BIN = (".", "bin", "sbin", "usr/bin", "usr/sbin")
_LIB = ("lib", "lib64", "lib/*-linux-*", "usr/lib", "usr/lib64", "usr/lib/*-linux-*")


def _inside(directory: Path, patterns: list[str]) -> list[Path]:
    """An unpacked package may have absolute links, which would lead to the host's files."""
    found = (path for pattern in patterns for path in sorted(directory.glob(pattern)))
    return [path for path in found if path.exists() and path.resolve().is_relative_to(directory)]


def _program(directory: Path, name: str) -> Path | None:
    found = _inside(directory, [f"{place}/{name}" for place in _BIN])
    return next((path for path in found if path.is_file() and os.access(path, os.X_OK)), None)


def commands(directory: str) -> dict[str, list[str]]:
    """Return how to start each program that the directory replaces."""
    top = Path(directory)
    if not top.is_dir():
        raise UsageError(f"--mount-tools: {directory} is not a directory.")
    start = []
    if libraries := ":".join(map(str, _inside(top, [*_LIB]))):
        # A program from a newer distribution needs that one's C library, and so its loader.
        loaders = _inside(top, [f"{place}/ld-linux*.so*" for place in _LIB])
        start = ["env", f"LD_LIBRARY_PATH={libraries}"]
        start = [str(loaders[0]), "--library-path", libraries] if loaders else start
    found = {name: _program(top, name) for name in NAMES}
    if not (busybox := _program(top, "busybox")) and not all(map(found.get, _REQUIRED)):
        raise UsageError(
            f"--mount-tools: {directory} has neither `mount` and `umount`, nor `busybox`. "
            f"They are looked for in it, and in its {', '.join(_BIN[1:])}."
        )
    own = {name: [*start, str(path)] for name, path in found.items() if path}
    return {name: [*start, str(busybox), name] for name in NAMES if busybox} | own


def _is_applet(command: list[str]) -> bool:
    return command[-1] in NAMES


@functools.cache
def _applets(*busybox: str) -> list[str]:
    listing = partial(subprocess.run, [*busybox, "--list"], capture_output=True, errors="replace")
    return str(forks.in_child(lambda: listing().stdout)).split()


def _is_absent(command: list[str]) -> bool:
    """Each build of busybox has its own choice of programs, and none has findmnt."""
    name = command[-1]
    return _is_applet(command) and name not in (*_REQUIRED, *_applets(*command[:-1]))


def described(directory: str) -> str:
    """Return the sentence for a report."""
    chosen = commands(directory)
    if any(map(_is_applet, chosen.values())):
        return f"With --mount-tools, the only mount programs were those of {directory}'s busybox."
    return f"With --mount-tools, these programs came from {directory}: {', '.join(chosen)}."


def _complaint(name: str) -> str:
    """Return why a program cannot start, or nothing if it can print its usage."""
    done = subprocess.run([f"{PROGRAMS}/{name}", "--help"], capture_output=True, errors="replace")
    is_usage = "usage:" in (done.stdout + done.stderr).lower()
    return "" if is_usage else done.stderr.strip() or f"It exits {done.returncode}."


def install(directory: str, search_path: str) -> None:
    """Call this in the init."""
    for name, command in commands(directory).items():
        if _is_absent(command):
            stubs.remove_everywhere(name, search_path)
            continue
        script = f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
        stubs.put_everywhere(name, os.fsencode(script), search_path, spared=directory)


def try_out(directory: str) -> None:
    """Call this after `install`. A program that cannot start is not the subject's fault."""
    for name in (name for name, command in commands(directory).items() if not _is_absent(command)):
        if complaint := forks.in_child(partial(_complaint, name)):
            raise SetupError(
                f"--mount-tools: {name} from {directory} does not start. Unpack the packages of "
                f"its libraries there too. {complaint}"
            )
