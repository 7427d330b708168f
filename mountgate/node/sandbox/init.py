"""PID 1 of a node. It does what the harness asks, and no signal from inside can end it."""

import contextlib
import fcntl
import os
import signal
import socket
import struct
from collections.abc import Callable

from mountgate.node.kernel import forks, syscalls
from mountgate.node.sandbox import device_guard, rootfs
from mountgate.node.sandbox.cgroups import Cgroups
from mountgate.node.sandbox.channel import Channel
from mountgate.node.sandbox.mirror import Mirror

_NAMESPACES = (
    syscalls.CLONE_NEWNS | syscalls.CLONE_NEWNET | syscalls.CLONE_NEWIPC | syscalls.CLONE_NEWUTS
)
# No namespace confines these.
_HOST_WIDE_CAPABILITIES = {"SYS_MODULE": 16, "SYS_RAWIO": 17, "SYS_BOOT": 22, "SYS_TIME": 25}
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1

_statuses: dict[int, int] = {}


def main(channel: Channel, mirror: Mirror, cgroups: Cgroups | None) -> None:
    forks.close_all_but([channel.fileno()])
    outcome = forks.attempt(lambda: _set_up(mirror, cgroups))
    with contextlib.suppress(ConnectionError):
        channel.send(outcome)
    if outcome[1] is None:
        channel.serve()


def _set_up(mirror: Mirror, cgroups: Cgroups | None) -> None:
    if cgroups:
        device_guard.install(cgroups)
    syscalls.unshare(_NAMESPACES)
    rootfs.enter(mirror)
    if cgroups and cgroups.for_runtime:
        cgroups.mount()
    socket.sethostname("localhost")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    for capability in _HOST_WIDE_CAPABILITIES.values():
        syscalls.drop_capability(capability)
    # PID 1 gets only the signals that it has a handler for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, _collect_children)


def _collect_children(*_: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            _statuses[child[0]] = os.waitstatus_to_exitcode(child[1])


def spawn(entry: Callable[[], object], *stdio: int) -> int:
    """Start `entry` in a session of its own, with these as its descriptors 0, 1 and 2."""

    def child() -> None:
        os.setsid()
        for number, descriptor in enumerate(stdio):
            os.dup2(descriptor, number)
        forks.close_all_but()
        entry()

    pid = forks.fork(child)
    for descriptor in stdio:
        os.close(descriptor)
    return pid


def status(pid: int) -> int | None:
    """How a spawned process ended, or None while it runs."""
    # A running process comes first: it may have been given the number of one that has ended.
    return None if os.path.exists(f"/proc/{pid}") else _statuses.get(pid)
