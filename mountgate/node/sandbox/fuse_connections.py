"""Find the FUSE connections of one node from outside it, and abort them.

A process whose request a FUSE daemon has read waits for the reply, and not even SIGKILL ends that
wait. It ends when the connection's last descriptor is closed, which the waiting process itself may
hold, or when the connection is aborted. Nothing here asks a daemon anything.
"""

import contextlib
import os
import re
import signal
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from mountgate.node.kernel import forks, mountinfo, syscalls
from mountgate.node.kernel.mountinfo import Mount
from mountgate.node.sandbox.layout import STAGE
from mountgate.node.supervision.child import wait_for

_OWN_CONTROLS, _HOSTS_CONTROLS = f"{STAGE}/fuse", "/sys/fs/fuse/connections"
_SAMPLES, _SECONDS_BETWEEN_SAMPLES = 10, 0.02
_SECONDS_TO_FORCE = 1


class Hung(NamedTuple):
    """The mounts that do not answer."""

    paths: list[str]
    """One for each connection. It is empty if that one has been unmounted lazily."""
    is_certain: bool
    """Otherwise these are all of the node's FUSE mounts, since the kernel does not say which."""


class _Sighting(NamedTuple):
    thread: Path
    mount: Mount


def _number(mount: Mount) -> int:
    major, minor = map(int, mount.device.split(":"))
    return major << 20 | minor


def of_host() -> set[int]:
    """Return the connections that this process has mounted. A node may have binds of them."""
    text = mountinfo.text_of("self")
    return {_number(m) for m in mountinfo.parse(text) if m.is_fuse} if b"fuse" in text else set()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # Its process has ended.
        return b""


def _entries(directory: Path) -> list[Path]:
    try:
        return [directory / name for name in os.listdir(directory) if name.isdecimal()]
    except OSError:
        return []


@contextlib.contextmanager
def _controls() -> Iterator[str]:
    """Yield where each connection has its `waiting` and `abort`. Only root may mount that."""
    with contextlib.ExitStack() as mounted:
        os.makedirs(directory := _OWN_CONTROLS, exist_ok=True)
        try:
            syscalls.mount("fusectl", directory, "fusectl")
            mounted.callback(syscalls.umount, directory, syscalls.MNT_DETACH)
        except OSError:
            directory = _HOSTS_CONTROLS
        yield directory


class Connections:
    """Those of a child of this process and of its descendants, without the host's."""

    def __init__(self, proc: str, top: int, hosts: Collection[int]) -> None:
        self._proc, self._top, self._hosts = Path(proc), top, hosts

    def _processes(self) -> list[Path]:
        """No process can leave this tree, since an orphan goes to its namespace's init."""
        children: dict[bytes, list[Path]] = {}
        for process in _entries(self._proc):
            for parent in re.findall(rb"^PPid:\s*(\d+)", _read(process / "status"), re.M):
                children.setdefault(parent, []).append(process)
        found = [self._proc / str(self._top)]
        if found[0] not in children.get(os.fsencode(os.readlink(self._proc / "self")), ()):
            return []  # This /proc is another namespace's, where the number means somebody else.
        for process in found:
            found += children.pop(process.name.encode(), ())
        return found

    def _threads(self) -> list[Path]:
        """A process whose first thread has ended shows its mounts only through the others."""
        return [thread for each in self._processes() for thread in _entries(each / "task")]

    def _found(self) -> dict[int, list[_Sighting]]:
        found: dict[int, list[_Sighting]] = {}
        for process in self._processes():
            for thread in _entries(process / "task"):
                # The server of one of our disks has no mounts, and is none of the subject's.
                if table := mountinfo.parse(_read(thread / "mountinfo")):
                    for mount in (mount for mount in table if mount.is_fuse):
                        found.setdefault(_number(mount), []).append(_Sighting(thread, mount))
                    for number in _served_by(thread):
                        found.setdefault(number, [])
                    break
        hosts = {*self._hosts, *of_host()}
        return {number: seen for number, seen in found.items() if number not in hosts}

    def hung(self, *, abort: bool) -> Hung:
        """Return those that have a request unanswered for as long as this looks."""
        if not (found := self._found()):
            return Hung([], True)
        with _controls() as controls:
            counters = {number: Path(controls, str(number), "waiting") for number in found}
            is_told = all(map(_read, counters.values()))
            blocked = [] if is_told else self._threads()
            for _ in range(_SAMPLES):
                time.sleep(_SECONDS_BETWEEN_SAMPLES)
                if is_told:
                    found = {n: seen for n, seen in found.items() if int(_read(counters[n]) or 0)}
                elif not (blocked := [*filter(_may_wait_for_fuse, blocked)]):
                    found = {}
            if abort:
                self._abort(found, controls)
        paths = [seen[0].mount.path if seen else "" for seen in found.values()]
        return Hung(paths, is_told or len(found) == 1)

    def abort_all(self) -> None:
        if found := self._found():
            with _controls() as controls:
                self._abort(found, controls)

    def kill_holders(self) -> None:
        """Kill every process. The kernel does so only once the init has ended, and it may wait."""
        for process in self._processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process.name), signal.SIGKILL)

    def _abort(self, numbers: Collection[int], controls: str) -> None:
        """Any mount on the host may get the number of one that has just gone.

        An open file stays with its connection, so it is opened first, and used only if the number
        is the node's after that.
        """
        with contextlib.ExitStack() as opened:
            switches = {}
            for number in numbers:
                with contextlib.suppress(OSError):
                    switches[number] = os.open(f"{controls}/{number}/abort", os.O_WRONLY)
                    opened.callback(os.close, switches[number])
            for number, seen in self._found().items():
                if number in switches:
                    os.write(switches[number], b"1")
                elif number in numbers and seen:
                    self._force(seen)

    def _force(self, seen: list[_Sighting]) -> None:
        """Abort as `umount -f` does. That needs a path to the mount, which may hang in turn."""
        with contextlib.suppress(OSError):
            pid = forks.fork(lambda: any(_force_at(self._proc, *each) for each in seen))
            if not wait_for(lambda: os.waitpid(pid, os.WNOHANG)[0], _SECONDS_TO_FORCE):
                os.kill(pid, signal.SIGKILL)


def _served_by(thread: Path) -> Iterator[int]:
    """Yield the connections that it has open. Only a recent kernel says which they are."""
    for descriptor in _entries(thread / "fd"):
        with contextlib.suppress(OSError):
            if os.readlink(descriptor).endswith("/fuse"):
                facts = _read(thread / "fdinfo" / descriptor.name)
                yield from map(int, re.findall(rb"^fuse_connection:\s*(\d+)", facts, re.M))


def _may_wait_for_fuse(thread: Path) -> bool:
    is_uninterruptible = b"\nState:\tD" in _read(thread / "status")
    return is_uninterruptible or _read(thread / "wchan").startswith(b"request_wait_answer")


def _force_at(proc: Path, thread: Path, mount: Mount) -> bool:
    """Our descriptor keeps the mount busy, so that it is aborted and yet stays where it is."""
    forks.close_all_but()
    with contextlib.suppress(OSError):
        home = os.open(proc, syscalls.O_PATH)
        place = os.open(f"{thread}/root{mount.path}", syscalls.O_PATH)
        if b"mnt_id:\t%d\n" % mount.id in _read(proc / f"self/fdinfo/{place}"):  # Or it is covered.
            syscalls.setns(os.open(thread / "ns/mnt", os.O_RDONLY), syscalls.CLONE_NEWNS)
            os.fchdir(home)
            with contextlib.suppress(OSError):
                syscalls.umount(f"self/fd/{place}", syscalls.MNT_FORCE)
            return True
    return False
