"""Watch directories whose contents must survive, even once they are unmounted or covered.

Each is held through a bind that is attached nowhere. The descriptor waits inside a socket, so that
no mount table, `fuser` or `lsof` shows it.
"""

import contextlib
import os
import socket
import stat
from collections.abc import Container, Iterable
from itertools import islice
from typing import NamedTuple

from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.observe import dead_mounts, tree
from mountgate.node.observe.tree import TreeEntry
from mountgate.node.planting import interpreter, raw_disks
from mountgate.node.sandbox.layout import PRIVATE

MOUNT_POINT = "mounted-here"
"""An empty directory of this name may go with its mount, as it would with a kubelet."""

_LARGEST_READ = 4096
_MOST_ENTRIES = 5000
"""For each directory. A --keep path may hold a whole tree of the host's."""


class Rule(NamedTuple):
    exact: bool = False
    """Nothing may be added either."""
    names_only: bool = False
    """Files may change, since others may be writing to them, but none may go."""
    mount: int | None = None
    """It counts only for as long as the mount with this id stays."""


class Watched(NamedTuple):
    entries: dict[str, TreeEntry]
    exists: bool
    """Its own path still leads somewhere."""
    rule: Rule
    is_covered: bool = False
    """A dead mount lies over it, so nothing is known of it."""


class _Handle(NamedTuple):
    sender: socket.socket
    receiver: socket.socket
    rule: Rule


_handles: dict[str, _Handle] = {}
_files: dict[str, Rule] = {}
_raw_disks: list[str] = []
origins: dict[str, tuple[str, int]] = {}
"""For a reproducer: where each was, and how many operations there had been, when it was watched."""


def watch(path: str, rule: Rule | None = None, shown_as: str = "") -> None:
    place = f"{PRIVATE}/{'directory' if os.path.isdir(path) else 'file'}"
    mounts.bind(path, place)
    descriptor = os.open(place, os.O_RDONLY)
    mounts.set_propagation(place, syscalls.MS_PRIVATE)
    syscalls.umount(place, syscalls.MNT_DETACH)
    origins[shown_as or path] = path, interpreter.count()
    _keep(shown_as or path, descriptor, rule or Rule())


def watch_files(paths: Iterable[str]) -> None:
    """Watch single files by their real paths, which is cheaper, until their disk is unmounted."""
    table = mountinfo.read()
    _files.update({path: Rule(mount=table.holding(path).id) for path in paths})


def watch_device(device: str, shown_as: str) -> None:
    """Watch an ext4 disk by mounting it for each look, so that nothing else keeps it in use."""
    origins[shown_as] = device, interpreter.count()
    _keep(shown_as, os.open(device, os.O_RDONLY), Rule(exact=True))


def watch_raw_disk(device: str) -> None:
    """Watch every byte of a disk that has no filesystem."""
    _raw_disks.append(device)


def _keep(name: str, descriptor: int, rule: Rule) -> None:
    handle = _handles[name] = _Handle(*socket.socketpair(), rule)
    socket.send_fds(handle.sender, [b"."], [descriptor])
    os.close(descriptor)


def watch_while_in_use(mount_point: str) -> None:
    """Watch a volume that may be emptied once it is unmounted, or idle, but not before."""
    if mount_point not in _handles:
        watch(mount_point, Rule(mount=mountinfo.id_of(mount_point)))


def forget_those_in_use() -> None:
    for path in [path for path, handle in _handles.items() if handle.rule.mount is not None]:
        sender, receiver, _ = _handles.pop(path)
        sender.close()
        receiver.close()


def _canary(path: str, status: os.stat_result) -> TreeEntry:
    return tree.record(path, status, _LARGEST_READ, all_times=False)


def _entries(real: str, shown: str, rule: Rule, cleaned: Container[str]) -> dict[str, TreeEntry]:
    def as_shown(entry: os.DirEntry[str]) -> str:
        return shown + entry.path.removeprefix(real)

    if stat.S_ISBLK((status := os.stat(real)).st_mode):
        return _on_device(real, shown, rule)
    found = {shown: _canary(real, status)}
    if stat.S_ISDIR(status.st_mode):
        entries = tree.walk(
            real,
            leaves_out=lambda entry: entry.name == MOUNT_POINT or as_shown(entry) in cleaned,
            ignored=(PermissionError,),  # Without root, in the host's files.
        )
        for entry in islice(entries, _MOST_ENTRIES):
            found[as_shown(entry)] = (
                TreeEntry()
                if rule.names_only
                else _canary(entry.path, entry.stat(follow_symlinks=False))
            )
    return found


def _on_device(device: str, shown: str, rule: Rule) -> dict[str, TreeEntry]:
    os.makedirs(place := f"{PRIVATE}/directory", exist_ok=True)
    for flags in (0, syscalls.MS_RDONLY):  # It must agree with a mount that has stayed.
        with contextlib.suppress(OSError):
            syscalls.mount(device, place, "ext4", flags)
            break
    else:
        return {}
    try:
        return _entries(place, shown, rule, ())
    finally:
        syscalls.umount(place)


def look(cleaned: Container[str]) -> dict[str, Watched]:
    """Return what each watched directory holds, without the directories that are to be cleaned."""
    found = {}
    for path, (sender, receiver, rule) in _handles.items():
        _, (descriptor,), _, _ = socket.recv_fds(receiver, 1, 1)
        try:
            entries = _entries(f"/proc/self/fd/{descriptor}", path, rule, cleaned)
        except FileNotFoundError:  # The directory itself has been removed.
            entries = {}
        socket.send_fds(sender, [b"."], [descriptor])
        os.close(descriptor)
        found[path] = Watched(entries, os.path.lexists(path) or dead_mounts.holds(path), rule)
    for path, rule in _files.items():
        try:
            found[path] = Watched({path: _canary(path, os.lstat(path))}, True, rule)
        except tree.GONE:
            found[path] = Watched({}, False, rule)
        except OSError as error:
            if not dead_mounts.is_sign(error):
                raise
            found[path] = Watched({}, True, rule, is_covered=True)
    for device in _raw_disks:
        data = {f"{device} (the disk of a raw volume)": TreeEntry(raw_disks.digest(device))}
        found[device] = Watched(data, True, Rule())
    return found
