"""The stand-in container image: a shell and a few tools, borrowed from this machine."""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from mountgate.errors import SetupError

NAME = "localhost/mountgate:1"
IDLE = ("/bin/sleep", "86400")
"""What a container runs in place of its own command."""

TOOLS = ("cat", "chmod", "id", "ls", "mkdir", "rm", "sh", "sleep", "stat", "touch", "uname")
FILES = {
    "etc/app/main.conf": b"main, from the image\n",
    "etc/app/other.conf": b"other, from the image\n",
}


def libraries_of(programs: Collection[str]) -> set[str]:
    import sh

    if not programs or not (ldd := shutil.which("ldd", path=os.defpath)):
        return set()
    # ldd exits 1 for a static program, which needs no libraries.
    listing = sh.Command(ldd)(*programs, _ok_code=(0, 1), _tty_out=False, _env={})
    return {os.path.normpath(library) for library in re.findall(r"(/\S+) \(0x", listing)}


def host_programs() -> dict[str, str]:
    """The tools and their libraries, as paths in the image and the host files to put there."""
    programs = {}
    for name in TOOLS:
        if not (found := shutil.which(name, path=os.defpath) or shutil.which(name)):
            raise SetupError(f"The program `{name}` is missing. Install coreutils or busybox.")
        programs[f"bin/{name}"] = found
    return programs | {library.lstrip("/"): library for library in libraries_of(programs.values())}


def build(root: Path, programs: Mapping[str, str]) -> None:
    for directory in ("dev", "proc", "run", "tmp", "var"):
        (root / directory).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "var/run").symlink_to("/run")
    for name in (*FILES, *programs):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name, content in FILES.items():
        (root / name).write_bytes(content)
    copies: dict[str, Path] = {}
    for name, program in programs.items():
        # Busybox is one file under every name.
        first = copies.setdefault(os.path.realpath(program), root / name)
        if first.exists():
            os.link(first, root / name)
        else:
            shutil.copy(program, first)
