"""Record which process made each call of a subject, and whether the call changed anything.

Only the second trial of a failing case has a witness. Seccomp does not tell what a call returns, so
the witness compares the call's target before it with the same once its thread has gone on.
"""

import contextlib
import os
import posixpath
import stat
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mountgate.node.kernel import forks, mountinfo, syscalls
from mountgate.node.kernel.identity import resolve_in
from mountgate.node.kernel.mountinfo import MountTable, is_within
from mountgate.node.observe import processes
from mountgate.node.stepping import calls
from mountgate.node.stepping.calls import Call, FileChange
from mountgate.node.stepping.lineage import Lineages, Program
from mountgate.node.stepping.seccomp import Held

MOUNT_VERBS = ("mount", "umount", "remount")
_MAY_CHANGE_MOUNTS = (*MOUNT_VERBS, "rmdir", "unlink", "rename")
_FOLLOW_LINKS = ("create", "truncate", "chmod", "chown", "touch", "setxattr", "removexattr")
_MAY_HANG = ("nfs", "nfs4", "cifs")
_MOST_ACTS = 200_000
_MOST_BYTES = 64 << 20
"""Of all that is written. Later writes are still recorded, but not searched for secrets."""


@dataclass
class Act:
    """One system call."""

    call: str
    verb: str
    paths: list[str]
    """As the caller sees them."""
    lineage: Sequence[Program]
    """The caller first, and then its parents."""
    aliases: list[set[str]] = field(default_factory=list)
    """For each of the paths, where the node and its containers see the same file."""
    has_effect: bool = True
    mounts: set[str] = field(default_factory=set)
    """The mount points that were different after it, in the node."""
    devices: set[str] = field(default_factory=set)
    """The names of the disk that it mounted."""
    is_forced: bool = False
    """An unmount with MNT_FORCE."""
    aborts_fuse: bool = False
    is_printed: bool = False
    data: bytes = b""
    """What it wrote."""
    targets: set[int] = field(default_factory=set)
    """The processes that it sent a signal to."""
    anomalies: set[str] = field(default_factory=set)
    """The kinds that a plan's look first saw after it."""


@dataclass
class _Pending:
    act: Act
    files: list[object]
    table: MountTable


class Witness:
    def __init__(self) -> None:
        self.acts: list[Act] = []
        self.pending: dict[int, _Pending] = {}
        """The calls that may not have ended yet, by thread."""
        self._decoder = calls.Decoder()
        self._lineages = Lineages()
        self._bytes = 0

    def before(self, call: Call, held: Held) -> Act | None:
        """Take note of a call that is about to be let go."""
        self.settle(ended=held.thread)
        if len(self.acts) >= _MOST_ACTS or call.verb == "fsync":
            return None
        with contextlib.suppress(OSError, OverflowError, struct.error):  # The kernel refuses too.
            if call.verb == "start":
                self._lineages.note_exec(held.thread)
            elif call.verb == "end":
                self._lineages.note_exit(held.thread)
            elif act := self._act(call, held):
                self.acts.append(act)
                return act
        return None

    def settle(self, ended: int = 0, *, everything: bool = False) -> None:
        """See what the finished calls have changed."""
        for thread in [*self.pending]:
            if everything or thread == ended or forks.state(thread) not in "RD":
                self._compare(thread, self.pending.pop(thread))

    def _act(self, call: Call, held: Held) -> Act | None:
        thread = held.thread
        if call.verb == "signal":
            targets = _signalled(call, held)
            return Act(call.name, "signal", [], self._lineages.of(thread), targets=targets)
        own = mountinfo.read(thread)
        self._decoder.has_seen_fuse = any(map(_may_hang, own))
        if not (change := self._change(call, held)):
            return None
        act = Act(call.name, change.verb, change.paths, self._lineages.of(thread))
        act.is_forced = call.name == "umount2" and bool(held.arguments[1] & syscalls.MNT_FORCE)
        act.is_printed = change.paths[0] in self._lineages.outputs_of(thread)
        is_file = change.paths[0].startswith("/")
        if act.verb == "write" and self._bytes < _MOST_BYTES and (is_file or act.is_printed):
            act.data = calls.written_by(call, thread, held.arguments)
            self._bytes += len(act.data)
        if not is_file:
            return act if act.is_printed else None
        if act.verb in _FOLLOW_LINKS:
            hanging = [mount.path for mount in own if _may_hang(mount)]
            act.paths = [resolve_in(f"/proc/{thread}/root", act.paths[0], hanging)]
        tables, holder = _mount_tables(), own.holding(act.paths[-1])
        for path in act.paths:
            # These calls act on a name in a directory, and the others on what is mounted there.
            place = posixpath.dirname(path) if act.verb in _MAY_CHANGE_MOUNTS else path
            act.aliases.append(_aliases(path, own.holding(place), tables))
        act.aborts_fuse = act.is_forced and holder.is_fuse
        if call.name == "mount" and (source := calls.mounted_device(thread, held.arguments)):
            act.devices = _device_names(thread, resolve_in(f"/proc/{thread}/root", source))
        if act.verb in MOUNT_VERBS:
            self.pending[thread] = _Pending(act, [], mountinfo.read())
        elif _may_hang(holder):
            pass  # Its effect is taken on trust.
        elif act.verb in ("write", "discard"):
            act.aliases[0] |= _device_names(thread, act.paths[0])
        else:
            self.pending[thread] = _Pending(act, _states(thread, act.paths), mountinfo.read())
        return act

    def _change(self, call: Call, held: Held) -> FileChange | None:
        try:
            return self._decoder.change_of(call, held.thread, held.arguments)
        except (FileNotFoundError, NotADirectoryError):
            if call.verb != "umount":
                raise
            # A path that leads nowhere is the best clue to a mount table that was misread.
            return FileChange("umount", [calls.path_as_given(call, held.thread, held.arguments)])

    def _compare(self, thread: int, pending: _Pending) -> None:
        act = pending.act
        if act.verb in _MAY_CHANGE_MOUNTS:
            # That a bind's source has been deleted is no change to the mount.
            old, now = (
                {mount._replace(deleted=False) for mount in table}
                for table in (pending.table, mountinfo.read())
            )
            act.mounts = {mount.path for mount in old ^ now}
        if act.verb in MOUNT_VERBS:
            act.has_effect = bool(act.mounts)
        else:
            act.has_effect = _states(thread, act.paths) != pending.files


def _mount_tables() -> list[MountTable]:
    """Return the mount table of each namespace in the node."""
    tables = {}
    for pid in processes.pids():
        with contextlib.suppress(OSError):  # It has ended meanwhile.
            if (namespace := os.readlink(f"/proc/{pid}/ns/mnt")) not in tables:
                tables[namespace] = mountinfo.read(pid)
    return [*tables.values()]


def _may_hang(mount: mountinfo.Mount) -> bool:
    return mount.is_fuse or mount.fstype in _MAY_HANG


def _states(thread: int, paths: Sequence[str]) -> list[object]:
    def state(path: str) -> object:
        with contextlib.suppress(OSError):
            now = os.lstat(f"/proc/{thread}/root{path}")
            size = 0 if stat.S_ISDIR(now.st_mode) else now.st_size
            return now.st_ino, now.st_mode, now.st_uid, now.st_gid, size, now.st_mtime_ns
        return None

    return [state(path) for path in paths]


def _aliases(path: str, holder: mountinfo.Mount, tables: Sequence[MountTable]) -> set[str]:
    """Follow an entry from the mount that holds it through each other mount of its filesystem."""
    inner = posixpath.normpath(posixpath.join(holder.root, posixpath.relpath(path, holder.path)))
    return {path} | {
        posixpath.normpath(posixpath.join(mount.path, posixpath.relpath(inner, mount.root)))
        for table in tables
        for mount in table
        if mount.device == holder.device and is_within(inner, mount.root)
    }


def _device_names(thread: int, path: str) -> set[str]:
    """Return the names in /dev of a block device, which may have been opened somewhere else."""
    if not Path(seen := f"/proc/{thread}/root{path}").is_block_device():
        return set()
    own = os.stat(seen)
    found = {entry.path: entry.stat(follow_symlinks=False) for entry in os.scandir("/dev")}
    return {
        name
        for name, status in found.items()
        if stat.S_ISBLK(status.st_mode) and status.st_rdev == own.st_rdev
    }


def _signalled(call: Call, held: Held) -> set[int]:
    (target,) = struct.unpack("i", struct.pack("I", held.arguments[0] % 2**32))
    if not held.arguments[1] % 2**32:  # Signal 0 only asks whether the process exists.
        return set()
    if call.name == "pidfd_send_signal":
        with open(f"/proc/{held.thread}/fdinfo/{target}") as facts:
            return {int(line.split()[1]) for line in facts if line.startswith("Pid:")}
    if target > 0:
        return {target}
    group, members = -target or os.getpgid(held.thread), set()
    for pid in processes.pids():
        with contextlib.suppress(ProcessLookupError):
            if target == -1 or os.getpgid(pid) == group:
                members.add(pid)
    return members
