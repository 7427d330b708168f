"""Every change that planting can make to a node, as plain data.

An operation holds paths and names, and never a PID, a descriptor or a mount's id, so a list means
the same in any node. One that makes an entry or a mount also makes the missing directories above
it, and the mount point. `process` is a name by which a later operation can refer to a process.
"""

from typing import Literal, NamedTuple


class MakeDirectory(NamedTuple):
    """It may be there already."""

    path: str
    mode: int = 0o755


class WriteFile(NamedTuple):
    path: str
    data: bytes
    mode: int = 0o644
    """For a file that is new."""


class MakeLink(NamedTuple):
    path: str
    target: str


class MakeSpecialFile(NamedTuple):
    path: str
    kind: Literal["socket", "fifo"]
    mode: int = 0o644


class SetAttributes(NamedTuple):
    path: str
    mode: int | None = None
    owner: int | None = None
    """The user and the group. It is left out in a user namespace that lacks this id."""
    time: int | None = None
    """Of the last change and the last access, in seconds since 1970."""


class Rename(NamedTuple):
    path: str
    to: str


class Remove(NamedTuple):
    path: str
    recursive: bool = False


class MountFilesystem(NamedTuple):
    path: str
    fstype: str
    source: str
    options: str = ""
    flags: int = 0
    """As for mount(2), such as MS_NOEXEC."""


class BindMount(NamedTuple):
    source: str
    path: str
    recursive: bool = False


class MoveMount(NamedTuple):
    path: str
    to: str


class SetPropagation(NamedTuple):
    path: str
    kind: Literal["private", "slave", "shared"]
    recursive: bool = False


class MakeReadOnly(NamedTuple):
    """This one mount, and not its filesystem."""

    path: str


class Unmount(NamedTuple):
    path: str
    lazy: bool = False


class KeepPeer(NamedTuple):
    """Bind a mount in a namespace that has nothing else, as a CSI plugin's container has it."""

    path: str


class MountLoopDisk(NamedTuple):
    """A new, empty ext4 disk, for which a device file is made at `device`."""

    path: str
    device: str


class AttachRawDisk(NamedTuple):
    """A new disk that starts with `data`, for which a device file is made at `device`."""

    device: str
    data: bytes
    hazard: str
    """What to name as untried, where there is no loop device."""


class AttachLoop(NamedTuple):
    """As `losetup -f PATH`. The loop device keeps the mount of that path busy."""

    path: str
    hazard: str


class DetachLoop(NamedTuple):
    """The loop device that was put on this path. It may be gone already."""

    path: str


class MountFuse(NamedTuple):
    """Serve a directory through a new daemon. Ending that leaves a dead mount."""

    process: str
    path: str
    source: str
    directory: str
    abort_after: float
    """The seconds for which a program may wait on the mount once it hangs."""
    hazard: str
    """What to name as untried, where there is no FUSE."""
    stands_for_nfs: bool = False
    """Where there is real NFS, that is mounted in its place."""


class BindDescriptors(NamedTuple):
    """Bind a new process's /proc/PID/fd. Once the process ends, `stat` of it gives ENOENT."""

    process: str
    path: str


class HoldOpen(NamedTuple):
    process: str
    path: str
    how: str
    """`working-directory`, `open-file`, `mapped-file`, or `shell` for an administrator's shell."""


class BreakFuse(NamedTuple):
    process: str
    how: Literal["go-stale", "hang", "start-clock"]
    """It answers ESTALE; it does not answer; or, once it hangs, `abort_after` starts to count."""


class EndProcess(NamedTuple):
    process: str


Operation = (
    MakeDirectory
    | WriteFile
    | MakeLink
    | MakeSpecialFile
    | SetAttributes
    | Rename
    | Remove
    | MountFilesystem
    | BindMount
    | MoveMount
    | SetPropagation
    | MakeReadOnly
    | Unmount
    | KeepPeer
    | MountLoopDisk
    | AttachRawDisk
    | AttachLoop
    | DetachLoop
    | MountFuse
    | BindDescriptors
    | HoldOpen
    | BreakFuse
    | EndProcess
)


def tmpfs(path: str, source: str = "tmpfs") -> MountFilesystem:
    return MountFilesystem(path, "tmpfs", source)


def disk(path: str, source: str = "disk", flags: int = 0) -> MountFilesystem:
    """A filesystem that stands for a disk: it is not tmpfs, and needs no block device."""
    return MountFilesystem(path, "ramfs", source, "mode=755", flags)


def leave_peers(path: str, recursive: bool = False) -> list[Operation]:
    """The mount stays shared, but no longer with the mount that it was bound from."""
    return [SetPropagation(path, "private", recursive), SetPropagation(path, "shared", recursive)]
