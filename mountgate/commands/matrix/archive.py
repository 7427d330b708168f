"""Host files as a tar archive that unpacks to the same paths in a guest."""

import contextlib
import io
import os
import tarfile
from collections.abc import Iterable
from pathlib import Path

from mountgate.node.sandbox.image import needed_by

_RECREATED = ("/dev/", "/proc/", "/sys/")


class Archive:
    def __init__(self, path: Path) -> None:
        self._tar = tarfile.open(path, "w", format=tarfile.GNU_FORMAT)  # noqa: SIM115
        self._added: set[str] = {"/"}
        self._programs: list[str] = []

    def reach(self, path: str) -> str:
        """Add the directories and links that lead to a path, and its last entry. Returns that."""
        reached = "/"
        for part in Path(path).parts[1:]:
            reached = os.path.normpath(os.path.join(reached, part))
            self._entry(reached, reached)
            if os.path.islink(reached):
                reached = self.reach(os.path.join(os.path.dirname(reached), os.readlink(reached)))
        return reached

    def mirror(self, paths: Iterable[str]) -> None:
        """Add files and trees where they are. Programs bring what they need to start."""
        for real in map(self.reach, paths):
            self.tree(real, real)

    def tree(self, source: str, target: str) -> None:
        """Add a file or a tree under another name."""
        self._entry(source, target)
        if os.path.isdir(source) and not os.path.islink(source):
            for name in sorted(os.listdir(source)):
                self.tree(f"{source}/{name}", f"{target}/{name}")

    def write(self, target: str, content: bytes) -> None:
        self._made(target, tarfile.REGTYPE, content=content)

    def link(self, target: str, destination: str) -> None:
        self._made(target, tarfile.SYMTYPE, link=destination)

    def directory(self, target: str, mode: int = 0o755) -> None:
        self._made(target, tarfile.DIRTYPE, mode=mode)

    def _made(
        self, target: str, kind: bytes, mode: int = 0o755, content: bytes = b"", link: str = ""
    ) -> None:
        member = tarfile.TarInfo(target.lstrip("/"))
        member.type, member.mode, member.size, member.linkname = kind, mode, len(content), link
        self._tar.addfile(member, io.BytesIO(content))
        self._added.add(target)

    def _entry(self, source: str, target: str) -> None:
        if target in self._added or target.startswith(_RECREATED):
            return
        self._added.add(target)
        if (member := self._tar.gettarinfo(source, target.lstrip("/"))) is None:
            return  # A socket.
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        with open(source, "rb") if member.isreg() else contextlib.nullcontext() as file:
            if file:
                start = file.read(4)
                file.seek(0)
                # A library's modules can start with #! too, and are never run as programs.
                is_script = start.startswith(b"#!") and not source.endswith(".py")
                if start == b"\x7fELF" or is_script:
                    self._programs.append(source)
            self._tar.addfile(member, file)

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._tar:
            if failure is None:
                self.mirror(needed_by(self._programs))
