"""Start the processes that use a dead node's disks."""

import fcntl
import mmap
import os
import signal
import time
from collections.abc import Iterable

from mountgate.node.kernel import forks, mounts, syscalls


def hold(path: str, how: str) -> int:
    """Keep a mount busy through a `working-directory`, an `open-file` or a `mapped-file`."""
    mappings = []

    def take() -> None:
        os.setsid()
        if how == "working-directory":
            os.chdir(path)
        elif how == "open-file":
            os.open(path, os.O_RDONLY)
        else:
            with open(path, "rb") as file:
                mappings.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))

    def stay() -> None:
        if mappings:
            forks.close_all_but()  # Python keeps a descriptor for each mapping.
        signal.pause()

    return forks.resident(take, stay)[0]


def copy_mounts() -> int:
    """Start a process whose mount namespace is a copy of this one, which no unmount reaches."""

    def take() -> None:
        os.setsid()
        syscalls.unshare(syscalls.CLONE_NEWNS)
        mounts.set_propagation("/", syscalls.MS_PRIVATE, recursive=True)

    return forks.resident(take, signal.pause)[0]


def shell(directory: str) -> int:
    """Start an administrator's shell, which works in a directory and has it open."""
    started, starting = os.pipe()

    def become_shell() -> None:
        os.setsid()
        os.chdir(directory)
        kept = fcntl.fcntl(starting, fcntl.F_DUPFD_CLOEXEC, 10)
        forks.close_all_but([kept])
        reader, writer = os.pipe()
        os.dup2(reader, 0)
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        os.dup2(os.open(".", os.O_RDONLY), 9)
        os.execve("/bin/sh", ["sh", "-c", "read _", "/var/log/kubelet.log"], {})

    # Not posix_spawn, which has no setsid in builds of Python for an old C library.
    pid = forks.fork(become_shell)
    os.close(starting)
    with open(started, "rb") as pipe:
        pipe.read()  # The exec closes the other end.
    return pid


def end(pids: Iterable[int]) -> None:
    for pid in filter(forks.is_alive, pids):
        os.kill(pid, signal.SIGKILL)
        while os.path.exists(f"/proc/{pid}"):  # Until init has collected it.
            time.sleep(0.0005)


def kill(pids: Iterable[int]) -> None:
    """End processes of the implementation's, which it may never collect."""
    for pid in filter(forks.is_alive, pids):
        os.kill(pid, signal.SIGKILL)
        while forks.is_alive(pid):
            time.sleep(0.0005)
