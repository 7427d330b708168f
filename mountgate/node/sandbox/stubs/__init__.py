"""Stand in for the programs that would ask the host for something, and log their calls."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from mountgate import programs
from mountgate.node.kernel import mounts
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.sandbox.layout import NO_OP_LOG, PRIVATE, PROGRAMS

_MEMORY = f"{PRIVATE}/stubs"
"""Where they note what they have been told, so that later answers agree with it."""
DETACHED = f"{_MEMORY}/detached"
"""It has a file for each loop device that `losetup` wants the init to close."""
_PREAMBLE = f"""#!/bin/sh
memory={_MEMORY} stubs={PROGRAMS}
log() {{ printf '%s %s (no-op)\\n' "${{0##*/}}" "$*" >>{NO_OP_LOG}; }}
"""
_SCRIPTS = {
    path.stem: _PREAMBLE.encode() + path.read_bytes() for path in Path(__file__).parent.glob("*.sh")
}
_DIRECTORIES = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_OTHER_DIRECTORIES = ("/usr/local/bin", "/usr/local/sbin", "/opt/bin", "/snap/bin")
_NO_OP = f'{_PREAMBLE}log "$@" 2>/dev/null\nexit 0\n'.encode()

_no_ops: set[str] = set()


def install() -> None:
    os.mkdir(PROGRAMS)
    os.mkdir(_MEMORY)
    for name in _SCRIPTS:
        if name != "losetup":
            _install(name)


def make_no_ops(names: Collection[str], search_path: str, installed: Collection[str] = ()) -> None:
    """Have these programs do nothing, whether they are called by name or by their path.

    They are looked for in the usual directories, on `search_path`, and among the `installed` files.
    """
    _no_ops.update(names)
    for name in names:
        put_everywhere(name, _NO_OP, search_path, installed)


def _places_of(name: str, search_path: str, installed: Iterable[str] = ()) -> list[str]:
    directories = {*_DIRECTORIES, *_OTHER_DIRECTORIES, *search_path.split(":")} - {PROGRAMS}
    paths = {f"{each}/{name}" for each in directories if os.path.isabs(each)}
    paths |= {path for path in installed if os.path.basename(path) == name}
    return [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]


def put_everywhere(
    name: str, script: bytes, search_path: str, installed: Iterable[str] = (), spared: str = ""
) -> None:
    """Have a script run in place of each program with this name, but for those in `spared`."""
    _write(stub := f"{PROGRAMS}/{name}", script)
    for path in _places_of(name, search_path, installed):
        if not (spared and is_within(os.path.realpath(path), spared)):
            _replace(path, stub, script)


def remove_everywhere(name: str, search_path: str) -> None:
    """Where the node shows a directory read-only, the program is only made to fail."""
    for path in _places_of(name, search_path):
        try:
            Path(path).unlink(missing_ok=True)
        except OSError:
            mounts.bind(os.devnull, path)


def _replace(program: str, stub: str, script: bytes) -> None:
    """Prefer a new file to a mount, which an uninstaller could not delete.

    The new file takes the place of a link, so a program with many names keeps its others.
    """
    if os.path.samefile(program, stub):
        return
    try:
        _write(draft := f"{program}.mountgate", script)
        os.rename(draft, program)
    except OSError:  # The node shows this directory read-only, or the file is a mount point.
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if not os.path.islink(program):
            mounts.bind(stub, program)


def _write(path: str, script: bytes) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(script)
    os.chmod(path, 0o755)


def wrap_losetup() -> None:
    """Have `losetup` tell the init what it has detached. Few nodes need that."""
    if "losetup" in _no_ops:
        return
    if not os.path.exists(DETACHED) and (real := programs.find("losetup")):
        os.mkdir(DETACHED)
        os.mkdir(f"{_MEMORY}/real")
        shutil.copy(real, f"{_MEMORY}/real/losetup")
        _install("losetup")


def _install(name: str) -> None:
    _write(stub := f"{PROGRAMS}/{name}", _SCRIPTS[name])
    for installed in (f"{directory}/{name}" for directory in _DIRECTORIES):
        # A link may lead to busybox, and /bin is often a link to /usr/bin.
        is_own_file = os.path.exists(installed) and not os.path.islink(installed)
        if is_own_file and not os.path.samefile(installed, stub):
            mounts.bind(stub, installed)
