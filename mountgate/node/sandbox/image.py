"""The stand-in container image: a shell and a few tools, borrowed from this machine."""

import contextlib
import os
import platform
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from mountgate.errors import SetupError
from mountgate.node.kernel.identity import resolve_in
from mountgate.node.sandbox.layout import IMAGE

NAME = "localhost/mountgate:1"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
"""This machine's, as images name it."""
IDLE = ("/bin/sleep", "86400")
"""What a container runs in place of its own command."""

TOOLS = ("cat", "chmod", "id", "ls", "mkdir", "rm", "sh", "sleep", "stat", "touch", "uname")
FILES = {
    "etc/app/main.conf": b"main, from the image\n",
    "etc/app/other.conf": b"other, from the image\n",
}


Outline = Mapping[str, str | bool]
"""Some paths of a user's image: True for a directory, False for a file, or a link's target."""


def _interpreter(program: str) -> str | None:
    with open(program, "rb") as file:
        named = re.match(rb"#!\s*(/\S+)", file.read(256))
    return os.fsdecode(named[1]) if named and os.path.exists(named[1]) else None


def needed_by(programs: Collection[str]) -> set[str]:
    """Return their libraries and their interpreters: even `cat` is a script on some hosts."""
    import sh

    interpreters = set(filter(None, map(_interpreter, programs)))
    if not programs or not (ldd := shutil.which("ldd", path=os.defpath)):
        return interpreters
    # ldd exits 1 for a script or a static program, which needs no libraries.
    listing = sh.Command(ldd)(*programs, *interpreters, _ok_code=(0, 1), _tty_out=False, _env={})
    return interpreters | set(map(os.path.normpath, re.findall(r"(/\S+) \(0x", listing)))


known_programs: dict[str, str] = {}
"""What `host_programs` has found. A guest is told, since `ldd` is slow under emulation."""


def host_programs() -> Mapping[str, str]:
    """The tools and what they need, as paths in the image and the host files to put there."""
    if not known_programs:
        known_programs.update(_find_programs())
    return known_programs


def _find_programs() -> dict[str, str]:
    programs = {}
    for name in TOOLS:
        if not (found := shutil.which(name, path=os.defpath) or shutil.which(name)):
            raise SetupError(f"The program `{name}` is missing. Install coreutils or busybox.")
        programs[f"bin/{name}"] = found
    return programs | {path.lstrip("/"): path for path in needed_by(programs.values())}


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


def build_outline(root: str, outline: Outline) -> None:
    """In a node, make an image of these paths, with empty files, in which `IDLE` can run."""
    for directory in ("dev", "proc"):
        os.makedirs(f"{root}/{directory}")
    for path, kind in sorted(outline.items()):
        if isinstance(kind, str):
            os.symlink(kind, root + path)
        elif kind:
            os.mkdir(root + path)
        else:
            os.mknod(root + path, 0o644)
    for source in filter(Path.is_file, Path(IMAGE).rglob("*")):
        path = str(source).removeprefix(IMAGE)
        if path == IDLE[0] or not path.startswith(("/bin/", "/etc/")):
            with contextlib.suppress(OSError):  # Only a driver that runs it will miss it.
                target = root + resolve_in(root, path)
                os.makedirs(os.path.dirname(target), exist_ok=True)
                shutil.copy(source, target)
