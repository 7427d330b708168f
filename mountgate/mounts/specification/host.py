"""The node's own files, which a walk's hostPath volumes can name."""

from mountgate.node.kernel.syscalls import MS_NODEV, MS_NOEXEC, MS_NOSUID
from mountgate.node.planting import operations as op
from mountgate.pods import disks
from mountgate.pods.disks import DATA, NAME

TOP = "/srv"
DIRECTORY = "/srv/data"
FILE = "/srv/settings"
SOCKET = "/srv/socket"
PLANTED = (DIRECTORY, FILE, SOCKET)
"""Any other path does not exist at first."""

SUBMOUNT = "disk"
"""A mount in DIRECTORY, which is there before any pod."""
LATE_MOUNT = "late"
"""The one that `mount_on_node` makes there."""
FLAGS = frozenset({"nosuid", "nodev", "noexec"})
"""Those of the mount that DIRECTORY is."""

_THERE = {
    DIRECTORY: ("Directory", {NAME: DATA, f"{SUBMOUNT}/{NAME}": DATA}),
    FILE: ("File", {"": DATA}),
    SOCKET: ("Socket", {"": b"a special file"}),
}
_CREATED: dict[str, dict[str, bytes]] = {"DirectoryOrCreate": {}, "FileOrCreate": {"": b""}}


def planting(top: str) -> list[op.Operation]:
    """Return what makes these files, under a directory."""
    return [
        *disks.planting(top + DIRECTORY, MS_NOSUID | MS_NODEV | MS_NOEXEC),
        *disks.planting(f"{top}{DIRECTORY}/{SUBMOUNT}"),
        op.MakeDirectory(f"{top}{DIRECTORY}/{LATE_MOUNT}"),
        op.WriteFile(top + FILE, DATA),
        op.MakeSpecialFile(top + SOCKET, "socket"),
    ]


def files_of(path: str, kind: str) -> dict[str, bytes] | None:
    """Return what a hostPath of this type shows, or None if its pod must not start."""
    if path not in _THERE:
        return dict(_CREATED[kind]) if kind in _CREATED else None
    actual, files = _THERE[path]
    return dict(files) if kind.removesuffix("OrCreate") in ("", actual) else None
