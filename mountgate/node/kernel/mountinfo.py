"""The mount table, as /proc/PID/mountinfo gives it."""

import functools
import os
import re
from typing import NamedTuple

from mountgate.node.kernel.syscalls import StrPath

IN_MEMORY = ("tmpfs", "ramfs")

_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7])")
_ESCAPES = {ord(character): f"\\{ord(character):03o}" for character in " \t\n\\"}
_DELETED = "//deleted"


class Mount(NamedTuple):
    id: int
    parent: int
    device: str
    root: str
    """The directory or file of the filesystem that is mounted."""
    path: str
    options: tuple[str, ...]
    propagation: tuple[str, ...]
    """Tags such as `shared:4` and `master:2`; none for a private mount."""
    fstype: str
    source: str
    super_options: tuple[str, ...]
    deleted: bool
    """What was bound has been unlinked since."""

    @property
    def read_only(self) -> bool:
        return "ro" in self.options

    @property
    def is_fuse(self) -> bool:
        return self.fstype.partition(".")[0] in ("fuse", "fuseblk")

    @property
    def is_served(self) -> bool:
        """Whether its files come from a FUSE daemon or from an NFS server."""
        return self.is_fuse or self.fstype == "nfs"

    @property
    def origin(self) -> tuple[str, str]:
        """Two mounts with the same origin show the same files."""
        return self.device, self.root

    @property
    def row(self) -> str:
        """Its line in /proc/PID/mountinfo."""
        root = self.root + _DELETED if self.deleted else self.root
        before = (self.id, self.parent, self.device, root, self.path, ",".join(self.options))
        after = (self.fstype, self.source, ",".join(self.super_options))
        fields = map(str, (*before, *self.propagation, "-", *after))
        return " ".join(field.translate(_ESCAPES) for field in fields)

    def __str__(self) -> str:
        access = "ro" if self.read_only else "rw"
        return f"{self.path}  {self.fstype} {access}" + (f" {_DELETED}" if self.deleted else "")


def is_beneath(path: str, directory: str) -> bool:
    """Whole components only: /a/bc is not beneath /a/b, and neither is /a/b."""
    return path != directory and path.startswith(directory.rstrip("/") + "/")


def is_within(path: str, directory: str) -> bool:
    return path == directory or is_beneath(path, directory)


class MountTable(tuple[Mount, ...]):
    """Mounts in the kernel's order. `path in table` asks whether a path is a mount point."""

    def __contains__(self, path: object) -> bool:
        return any(mount.path == path for mount in self)

    def beneath(self, directory: StrPath) -> "MountTable":
        directory = os.fspath(directory)
        return MountTable(mount for mount in self if is_beneath(mount.path, directory))

    def stack(self, path: StrPath) -> list[Mount]:
        """The mounts on one path, bottom first. Table order does not say which is on top."""
        path = os.fspath(path)
        here = {mount.id: mount for mount in self if mount.path == path}

        def height(mount: Mount) -> int:
            below = here.get(mount.parent)
            return 0 if below is None or below is mount else 1 + height(below)

        return sorted(here.values(), key=height)

    def holding(self, path: StrPath) -> Mount:
        """The topmost mount that a path without links lies on."""
        path = os.fspath(path)
        points = (m.path for m in self if path.startswith(m.path) and is_within(path, m.path))
        return self.stack(max(points, key=len))[-1]

    def is_memory(self, mount: Mount) -> bool:
        """Tell memory from a disk. In a node, / is a tmpfs and the other disks are ramfs."""
        is_disk = mount.device == self.holding("/").device or mount.source == "disk"
        return mount.fstype in IN_MEMORY and not is_disk


def _text(field: bytes) -> str:
    if b"\\" in field:
        field = _ESCAPE.sub(lambda match: bytes([int(match[1], 8)]), field)
    return os.fsdecode(field)


@functools.lru_cache(maxsize=2048)  # A scenario reads much the same table in every cycle.
def _row(line: bytes) -> Mount:
    # Only space, tab, newline and backslash are escaped, so no other white space may split.
    fields = line.split(b" ")
    separator = fields.index(b"-", 6)
    root = _text(fields[3])
    return Mount(
        id=int(fields[0]),
        parent=int(fields[1]),
        device=fields[2].decode(),
        root=root.removesuffix(_DELETED),
        path=_text(fields[4]).removesuffix(_DELETED),
        options=tuple(fields[5].decode().split(",")),
        propagation=tuple(map(bytes.decode, fields[6:separator])),
        fstype=_text(fields[separator + 1]),
        source=_text(fields[separator + 2]),
        super_options=tuple(_text(fields[separator + 3]).split(",")),
        deleted=root.endswith(_DELETED),
    )


@functools.lru_cache(maxsize=16)
def parse(content: bytes) -> MountTable:
    return MountTable(_row(line) for line in content.split(b"\n") if line)


def text_of(pid: int | str) -> bytes:
    with open(f"/proc/{pid}/mountinfo", "rb", buffering=0) as file:
        return file.read()


def read(pid: int | str = "self") -> MountTable:
    return parse(text_of(pid))


def id_of(path: StrPath) -> int:
    """Return the id of the topmost mount that a path without links lies on."""
    return read().holding(path).id
