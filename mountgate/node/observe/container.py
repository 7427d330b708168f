"""Look and act as a container's process would."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

from mountgate.node.kernel import forks, mountinfo, mounts, syscalls
from mountgate.node.kernel.identity import ROOT, Identity
from mountgate.node.sandbox.process import Command

T = TypeVar("T")


@contextlib.contextmanager
def entered(pid: int, user: Identity = ROOT) -> Iterator[None]:
    """Inside the block, resolve paths as a container does, and have a user's rights.

    It takes a chroot: under /proc/PID/root, an absolute link would lead out of the container.
    """
    own = os.open("/", os.O_RDONLY)
    try:
        os.chroot(f"/proc/{pid}/root")
        os.chdir("/")
        with user.borrowed():
            yield
    finally:
        os.fchdir(own)
        os.chroot(".")
        os.close(own)


def look(pid: int, work: Callable[[], T], user: Identity | None = None) -> T:
    """Return the result of `work` in a container, as its own user unless another is given."""
    with entered(pid, user or Identity.of(pid)):
        return work()


def _join(pid: int) -> None:
    """Become one of the container's processes for good, as a mount or a new program needs."""
    identity = Identity.of(pid)
    root = os.open(f"/proc/{pid}/root", os.O_RDONLY)
    namespace = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    syscalls.setns(namespace, syscalls.CLONE_NEWNS)
    os.fchdir(root)
    os.chroot(".")
    identity.assume()


def mount_tmpfs(pid: int, path: str) -> None:
    def inside() -> None:
        _join(pid)
        mounts.tmpfs(path)
        _append(f"{path}/inner", os.O_CREAT)

    forks.in_child(inside)


def on_node(pid: int, path: str) -> list[str]:
    """Return where the node shows what a container has mounted on a path."""
    inside = mountinfo.read(pid).stack(path)[-1:]
    return [
        os.path.normpath(f"{mount.path}/{source.root.removeprefix(mount.root)}")
        for source in inside
        for mount in mountinfo.read()
        if mount.device == source.device and mountinfo.is_within(source.root, mount.root)
    ]


def run(pid: int, line: str) -> NoReturn:
    _join(pid)
    Command(line, "/", {"PATH": "/bin", "LC_ALL": "C"})()


def _outcome(write: Callable[[], object]) -> str:
    try:
        write()
    except OSError as error:
        return errno.errorcode[error.errno or 0]
    return "accepted"


def _append(path: str, flags: int = 0) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | flags), "wb") as file:
        file.write(b"written by the container")


def _rename_and_back(path: str) -> None:
    os.rename(path, f"{path}~")
    os.rename(f"{path}~", path)


def try_creating(path: str) -> str:
    """`accepted`, or the name of the errno."""
    return _outcome(lambda: _append(path, os.O_CREAT))


def try_writes(file: str, directory: str | None) -> dict[str, str]:
    """Try each way to change a file, and the directory that holds it if one is given."""
    writes: dict[str, Callable[[], object]] = {
        "append": lambda: _append(file),
        "truncate": lambda: os.truncate(file, 0),
        "chmod": lambda: os.chmod(file, 0o600),
        "utime": lambda: os.utime(file),
    }
    if directory:
        writes |= {
            "create": lambda: _append(f"{directory}/new", os.O_CREAT),
            "mkdir": lambda: os.mkdir(f"{directory}/new-directory"),
            "symlink": lambda: os.symlink("new", f"{directory}/new-link"),
            "rename": lambda: _rename_and_back(file),
            "unlink": lambda: os.unlink(file),
        }
    return {name: _outcome(write) for name, write in writes.items()}
