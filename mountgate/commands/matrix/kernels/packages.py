"""Find the kernel in a bzImage, a .deb or an .rpm. A package is unpacked, and never installed."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import sh

from mountgate import programs
from mountgate.errors import SetupError

KINDS = "an x86 bzImage, a .deb or an .rpm"

_DEB, _RPM = b"!<arch>\ndebian-binary", b"\xed\xab\xee\xdb"
_SETUP_START, _MAGIC_AT, _VERSION_POINTER_AT = 0x200, 0x202, 0x20E


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_SETUP_START + (1 << 16))


def is_package(path: Path) -> bool:
    return path.is_file() and _start_of(path).startswith((_DEB, _RPM))


def release_of(path: Path) -> str | None:
    """Return what `uname -r` will say, or None if this is no bzImage."""
    start = _start_of(path) if path.is_file() else b""
    if not start.startswith(b"HdrS", _MAGIC_AT) or len(start) < _VERSION_POINTER_AT + 2:
        return None
    (pointer,) = struct.unpack_from("<H", start, _VERSION_POINTER_AT)
    named = re.match(rb"[\w.+~-]+", start[_SETUP_START + pointer :])
    return named[0].decode() if named else "unknown"


def run(program: str, *arguments: object, directory: Path | None = None) -> bytes:
    """Return a program's output. If it fails, raise `SetupError` with its complaint."""
    programs.require("A kernel's package", [program])
    command = sh.Command(programs.find(program) or program)
    command = command.bake(_cwd=str(directory or "."), _env=os.environ | {"LC_ALL": "C"})
    try:
        return bytes(command(*arguments, _tty_out=False, _return_cmd=True).stdout)
    except sh.ErrorReturnCode as error:
        raise SetupError(f"{program}: {error.stderr.decode(errors='replace').strip()}") from None


def unpack(package: Path, directory: Path, name: str) -> Path:
    """Give each package a directory of its own, so that none can write through another's links."""
    directory.mkdir()
    try:
        if _start_of(package).startswith(_DEB):
            run("dpkg-deb", "--extract", package.absolute(), directory)
        else:
            run("bsdtar", "--no-same-owner", "-xf", package.absolute(), "-C", directory)
    except SetupError as error:
        raise SetupError(f"Could not unpack {name}. {error}") from None
    return directory


def files_in(trees: Iterable[Path]) -> Iterator[Path]:
    """Yield the regular files. A link could lead out of its package."""
    for tree in trees:
        for parent, _, names in os.walk(tree):
            paths = (Path(parent, name) for name in sorted(names))
            yield from (path for path in paths if not path.is_symlink() and path.is_file())


def image_among(files: Iterable[Path], name: str) -> Path:
    """It is in /boot, or beside its modules, under one of several names."""
    named = (path for path in files if path.name.startswith(("vmlinuz", "bzImage")))
    images = {release: path for path in named if (release := release_of(path))}
    if not images:
        raise SetupError(
            f"{name} has no x86 kernel. It may only depend on the package that has: "
            "`linux-binary-…` on Debian from Linux 6.19, or `kernel-core` from CentOS 8."
        )
    if len(images) > 1:
        raise SetupError(f"{name} has several kernels: {', '.join(images)}. Give only one.")
    return images.popitem()[1]
