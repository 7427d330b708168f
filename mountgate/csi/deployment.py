"""Run a plugin as a DaemonSet does: in a mount namespace that shares only the kubelet root.

The functions run inside the node.
"""

import contextlib
import os
import signal
import socket
from collections.abc import Callable, Iterator

from mountgate.csi import journal
from mountgate.node.kernel import forks, mountinfo, mounts, syscalls
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.planting.roots import Root
from mountgate.node.sandbox.layout import CSI_SOCKET, DISKS, PRIVATE
from mountgate.node.supervision import child

ENDPOINT = f"unix://{CSI_SOCKET}"
LINKS = f"{DISKS}/links"
"""A root that is reached by a link lies in here, so that the plugin's view can cover the link."""
SIDECAR_DIR = "/run/sidecar"
"""Where a sidecar has its emptyDir. On the node, that path is too long for a socket's address."""

_COPY = f"{PRIVATE}/csi-view/root"
"""On a mount that can be made private while the root's own mount stays shared."""
_GRACE_SECONDS = 2
_LAST_THREAD_SECONDS = 2
"""A process is dead when its first thread is, but its socket listens until the last one is."""


def prepare(root: Root) -> None:
    for name in ("pods", "plugins", "plugins_registry"):
        os.makedirs(f"{root.path}/{name}", exist_ok=True)
    os.makedirs(os.path.dirname(CSI_SOCKET))
    mounts.tmpfs(os.path.dirname(_COPY))
    os.mkdir(_COPY)


def allow_devices(root: Root) -> None:
    """The node's overlays are nodev. On a real node, a raw volume's target can be opened."""
    mount_point = mountinfo.read().holding(root.real).path
    syscalls.mount("", mount_point, "", syscalls.MS_REMOUNT | syscalls.MS_BIND)


def enter(root: Root, entry: Callable[[], object]) -> None:
    """Run in a private copy of the node's tree, with a shared bind of the root as a runtime's.

    The copy's own mounts under the root go first. Covered, they would stay in the plugin's table.
    """
    syscalls.unshare(syscalls.CLONE_NEWNS)
    directory = os.getcwd()
    mounts.set_propagation(os.path.dirname(_COPY), syscalls.MS_PRIVATE)
    mounts.bind("/", _COPY, recursive=True)
    mounts.set_propagation(_COPY, syscalls.MS_PRIVATE, recursive=True)
    for top in (_COPY + root.real, _COPY + root.origin):
        while copies := [each.path for each in mountinfo.read() if is_within(each.path, top)]:
            syscalls.umount(min(copies, key=len), syscalls.MNT_DETACH)
    if root.links:
        mounts.tmpfs(_COPY + LINKS, "mode=755")
    mounts.bind(root.real, _COPY + (root.path if root.links else root.real), recursive=True)
    mounts.set_propagation("/", syscalls.MS_PRIVATE)
    mounts.switch_root(_COPY)
    os.chdir(directory)
    entry()


def is_listening() -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(CSI_SOCKET) == 0


def hold_namespace(pid: int) -> int:
    """Return a descriptor for `end`. While it is open, no other namespace gets this number."""
    return os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)


def _members(namespace: int) -> Iterator[int]:
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(f"/proc/{pid}/ns/mnt"), os.fstat(namespace)):
                yield int(pid)


def end(leader: int, namespace: int, first_signal: int, *, keep_socket: bool) -> None:
    """End the plugin's container."""
    from mountgate.csi import wire

    journal.note(journal.Stopped(first_signal, keep_socket))
    wire.hang_up()
    end_container(leader, namespace, first_signal)
    child.wait_for(lambda: not is_listening(), _LAST_THREAD_SECONDS)
    if not keep_socket:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(CSI_SOCKET)


def enter_sidecar(empty_dir: str, entry: Callable[[], object]) -> None:
    """Run in a mount namespace that only receives the node's mounts, as with HostToContainer.

    It says so on its standard input, and goes on once that is closed.
    """
    syscalls.unshare(syscalls.CLONE_NEWNS)
    mounts.set_propagation("/", syscalls.MS_SLAVE, recursive=True)
    mounts.bind(empty_dir, SIDECAR_DIR)
    os.write(0, b".")
    os.read(0, 1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    entry()


def end_container(leader: int, namespace: int, first_signal: int) -> None:
    """End every process in a mount namespace, and wait until they are gone."""
    seen = {leader}

    def survivors() -> list[int]:
        seen.update(_members(namespace))  # A process leaves its namespace before it is dead.
        return [*filter(forks.is_alive, seen)]

    def send(number: int) -> None:
        victims = survivors() if number == signal.SIGKILL else []
        # None may act on another's death, as a FUSE daemon does that unmounts when its server ends.
        for pid in victims:
            os.kill(pid, signal.SIGSTOP)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(leader, number)
        for pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    child.end(send, lambda: not survivors(), first_signal, _GRACE_SECONDS)
    os.close(namespace)
