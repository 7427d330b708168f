"""The system calls that Python's standard library lacks."""

import ctypes
import errno
import os
import signal
import sys

StrPath = str | os.PathLike[str]

CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

MS_RDONLY = 1
MS_NOSUID = 2
MS_NODEV = 4
MS_NOEXEC = 8
MS_REMOUNT = 32
MS_NOATIME = 1 << 10
MS_NODIRATIME = 1 << 11
MS_BIND = 1 << 12
MS_MOVE = 1 << 13
MS_REC = 1 << 14
MS_PRIVATE = 1 << 18
MS_SLAVE = 1 << 19
MS_SHARED = 1 << 20
MS_STRICTATIME = 1 << 24

MNT_FORCE = 1
MNT_DETACH = 2
UMOUNT_NOFOLLOW = 8

# Builds of Python for an old C library lack these in `os`.
O_PATH = 0o10000000
O_TMPFILE = 0o20000000 | os.O_DIRECTORY
SEEK_DATA, SEEK_HOLE = 3, 4

_AT_FDCWD = -100
_OPEN_TREE_CLONE = 1
_MOVE_MOUNT_F_EMPTY_PATH = 0x4
_MOVE_MOUNT_BENEATH = 0x200
_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_DROP = 24
# Calls added since Linux 5.1 have the same number on every common architecture.
_SYS_OPEN_TREE = 428
_SYS_MOVE_MOUNT = 429

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, path: StrPath | None = None) -> int:
    """Turn the C convention into an OSError."""
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), None if path is None else os.fspath(path))
    return result


def unshare(flags: int) -> None:
    """Call this only in a single-threaded process: it moves one thread, or fails."""
    try:
        _unshare(flags)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        reason = "A limit on namespaces is reached: see the sysctls user.max_*_namespaces"
        raise OSError(errno.ENOSPC, reason) from None


def _unshare(flags: int) -> None:
    if sys.version_info >= (3, 12):
        os.unshare(flags)
    else:
        import unshare as python_unshare

        try:
            python_unshare.unshare(flags)
        except RuntimeError as error:  # Its arguments are those of an OSError.
            raise OSError(*error.args) from None


def setns(descriptor: int, kind: int) -> None:
    checked(libc.setns(descriptor, kind))


def mount(source: StrPath, target: StrPath, fstype: str, flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, fstype))
    checked(libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(options) or None), target)


def umount(target: StrPath, flags: int = 0) -> None:
    checked(libc.umount2(os.fsencode(target), flags), target)


def pivot_root(new_root: StrPath, put_old: StrPath) -> None:
    checked(libc.pivot_root(os.fsencode(new_root), os.fsencode(put_old)), new_root)


def clone_mount(source: StrPath) -> int:
    """A bind of `source` that is attached nowhere, so it can cross namespaces (Linux 5.2)."""
    flags = _OPEN_TREE_CLONE | os.O_CLOEXEC
    return checked(libc.syscall(_SYS_OPEN_TREE, _AT_FDCWD, os.fsencode(source), flags), source)


def move_mount_beneath(descriptor: int, target: StrPath) -> None:
    """Slide a detached mount under the one that is on `target` (Linux 6.5)."""
    flags = _MOVE_MOUNT_F_EMPTY_PATH | _MOVE_MOUNT_BENEATH
    name = os.fsencode(target)
    checked(libc.syscall(_SYS_MOVE_MOUNT, descriptor, b"", _AT_FDCWD, name, flags), target)


def die_with_parent(how: signal.Signals = signal.SIGKILL) -> None:
    checked(libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(how), 0, 0, 0))


def drop_capability(number: int) -> None:
    """No program that is started from now on can have this capability."""
    checked(libc.prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(number), 0, 0, 0))
