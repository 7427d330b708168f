"""Carry out planting's operations with system calls, and keep the list of them.

The harness's calls all run in the node's PID 1, so each node has a list of its own.
"""

import contextlib
import os
import shutil
import signal
import stat
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar, assert_never

from mountgate.node.kernel import forks, mountinfo, mounts, syscalls
from mountgate.node.nfs import kernel_server
from mountgate.node.planting import devices, fuse, fuse_daemon, nfs, raw_disks, sources, users
from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation
from mountgate.node.sandbox.layout import PRIVATE

T = TypeVar("T")

_SPECIAL_FILES = {"socket": stat.S_IFSOCK, "fifo": stat.S_IFIFO}
_PROPAGATION = {
    "private": syscalls.MS_PRIVATE,
    "slave": syscalls.MS_SLAVE,
    "shared": syscalls.MS_SHARED,
}

_done: list[Operation] = []
_bound_files: set[str] = set()
_pids: dict[str, int] = {}


def apply(*operations: Operation) -> None:
    for operation in operations:
        _carry_out(operation)
        _done.append(operation)


def applied() -> list[Operation]:
    """Return every operation that has succeeded in this node, in order."""
    return list(_done)


def count() -> int:
    return len(_done)


def note(operation: Operation) -> None:
    """Add to the list a change that was made in another way."""
    _done.append(operation)


def bound_files() -> set[str]:
    """Return the mount points that were made as files. No operation tells that by itself."""
    return _bound_files


def processes() -> dict[str, int]:
    return _pids


def pid_of(process: str) -> int:
    return _pids[process]


def end(pids: Iterable[int]) -> None:
    """End processes that operations have started, unless operations have ended them too."""
    names = {pid: process for process, pid in _pids.items()}
    apply(*(op.EndProcess(names[pid]) for pid in pids if pid in names))


def _carry_out(operation: Operation) -> None:
    match operation:
        case op.WriteFile(path, data, mode):
            _write(path, data, mode)
        case op.MakeDirectory(path, mode):
            os.makedirs(path, mode, exist_ok=True)
        case op.MakeLink(path, target):
            _with_parents(path, partial(os.symlink, target, path))
        case op.MakeSpecialFile(path, kind, mode):
            _with_parents(path, partial(os.mknod, path, _SPECIAL_FILES[kind] | mode))
        case op.SetAttributes(path, mode, owner, time):
            if mode is not None:
                os.chmod(path, mode)
            if owner is not None:
                with contextlib.suppress(OSError):  # A user namespace may have no second id.
                    os.chown(path, owner, owner)
            if time is not None:
                os.utime(path, (time, time))
        case op.Rename(path, to):
            os.rename(path, to)
        case op.Remove(path, recursive):
            _remove(path, recursive)
        case op.MountFilesystem(path, fstype, source, options, flags):
            os.makedirs(path, exist_ok=True)
            syscalls.mount(source, path, fstype, flags, options)
            if fstype == "ramfs":
                sources.make_sure_of(source, path, flags)
        case op.BindMount(source, path, recursive):
            if not os.path.isdir(source):
                _bound_files.add(path)
            mounts.bind(source, path, recursive=recursive)
        case op.MoveMount(path, to):
            if not os.path.isdir(path):
                _bound_files.add(to)
            mounts.make_mount_point(to, directory=os.path.isdir(path))
            syscalls.mount(path, to, "", syscalls.MS_MOVE)
        case op.SetPropagation(path, propagation, recursive):
            mounts.set_propagation(path, _PROPAGATION[propagation], recursive=recursive)
        case op.MakeReadOnly(path):
            mounts.make_read_only(path)
        case op.Unmount(path, lazy):
            syscalls.umount(path, syscalls.MNT_DETACH if lazy else 0)
        case op.KeepPeer(path):
            _keep_peer(path)
        case op.MountLoopDisk(path, device):
            os.makedirs(path, exist_ok=True)
            devices.mount_ext4(path, device)
        case op.AttachRawDisk(device, data, hazard):
            raw_disks.attach_disk(device, data, hazard)
        case op.AttachLoop(path, hazard):
            raw_disks.attach_loop(path, hazard)
        case op.DetachLoop(path):
            raw_disks.detach_loop(path)
        case op.MountFuse(process, path, source, directory, abort_after, hazard, stands_for_nfs):
            os.makedirs(path, exist_ok=True)
            if stands_for_nfs and kernel_server.is_available():
                _pids[process] = nfs.mount(source, path, directory, abort_after)
            else:
                _pids[process] = fuse.mount(
                    source, path, directory, hazard, abort_after, stands_for_nfs
                )
        case op.BindDescriptors(process, path):
            _pids[process], _ = forks.resident(lambda: None, signal.pause)
            mounts.bind(f"/proc/{_pids[process]}/fd", path)
        case op.HoldOpen(process, path, how):
            _pids[process] = users.shell(path) if how == "shell" else users.hold(path, how)
        case op.BreakFuse(process, fault):
            os.kill(_pids[process], fuse_daemon.ORDERS[fault])
        case op.EndProcess(process):
            users.end([_pids.pop(process)])
        case _:
            assert_never(operation)


def _with_parents(path: str, make: Callable[[], T]) -> T:
    try:
        return make()
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return make()


def _write(path: str, data: bytes, mode: int) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    descriptor = _with_parents(path, partial(os.open, path, flags, mode))
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def _remove(path: str, recursive: bool) -> None:
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
    elif not recursive:
        os.rmdir(path)
    else:
        shutil.rmtree(path, ignore_errors=True)  # Remove all that can go, before any error.
        if os.path.lexists(path):
            shutil.rmtree(path)


def _keep_peer(path: str) -> None:
    def enter() -> None:
        syscalls.unshare(syscalls.CLONE_NEWNS)
        mounts.set_propagation(mountinfo.read().holding(PRIVATE).path, syscalls.MS_PRIVATE)
        mounts.set_propagation("/", syscalls.MS_PRIVATE)
        mounts.tmpfs(container := f"{PRIVATE}/container")
        mounts.bind(path, f"{container}/volume")
        mounts.switch_root(container)

    pid, _ = forks.resident(enter, signal.pause)
    os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)  # This keeps it for as long as the node lives.
    users.end([pid])
