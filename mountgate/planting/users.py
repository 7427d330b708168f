"""Start the processes that use a dead node's disks."""

import mmap
import os
import signal
import time
from collections.abc import Iterable

from mountgate.kernel import forks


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


def bystander(directory: str) -> int:
    """Start an administrator's shell, which works in a directory and has it open."""
    reader, writer = os.pipe()
    actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, reader, 0)]
    actions += [(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_DUP2, writer, 2)]
    actions.append((os.POSIX_SPAWN_OPEN, 9, directory, os.O_RDONLY, 0))
    os.chdir(directory)
    try:
        words = ["sh", "-c", "read _", "/var/log/kubelet.log"]
        return os.posix_spawn("/bin/sh", words, {}, file_actions=actions, setsid=True)
    finally:
        os.chdir("/")
        os.close(reader)
        os.close(writer)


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
