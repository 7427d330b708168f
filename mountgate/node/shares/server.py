"""Serve every share of a node from one process, which no restart of a plugin ends.

`start` and `tell` run in the node's init.
"""

import contextlib
import errno
import os
import resource
import select
import shlex
import socket
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from mountgate.errors import Unavailable
from mountgate.node.kernel import forks, probes
from mountgate.node.nfs import kernel_server
from mountgate.node.nfs.link import Link
from mountgate.node.sandbox import privileges
from mountgate.node.sandbox.layout import DISKS, FUSE_DEVICE, PRIVATE, PROGRAMS
from mountgate.node.shares import arguments
from mountgate.node.shares.filesystem import Filesystem

DIRECTORY = f"{DISKS}/file-server"
"""It has a directory for each server's name."""

Order = Literal["die", "go-stale", "hang", "return", "spare"]
"""After `spare`, the mounts that exist by then stay sound, as if they were another server's."""

_SOCKET = f"{PRIVATE}/file-server.sock"
_WHEN_DEAD = {"nfs": (errno.EIO, errno.ECONNREFUSED), "cifs": (errno.EHOSTDOWN, errno.EHOSTDOWN)}
"""The errors of an old mount, and of an attempt at a new one. NFS is as with the option `soft`."""


def is_real(protocol: str) -> bool:
    """Whether the mounts are made with the kernel's own client, and not with FUSE."""
    return protocol == "nfs" and kernel_server.is_available()


def start(protocol: str) -> int:
    """Install the mount helpers, start the server, and return its PID."""
    if not probes.has_filesystem("fuse"):
        raise Unavailable("share", "FUSE")
    try:
        os.close(os.open(FUSE_DEVICE, os.O_RDWR))
    except (FileNotFoundError, PermissionError):
        raise Unavailable("share", "access to /dev/fuse", privileges.how_to_get_devices()) from None
    for fstype in arguments.HELPERS[protocol]:
        _install_helper(fstype)
    os.makedirs(DIRECTORY)
    if is_real(protocol):
        kernel_server.start()
    servers = []
    return forks.resident(lambda: servers.append(_Server(protocol)), lambda: servers[0].serve())[0]


def _install_helper(fstype: str) -> None:
    script = str(Path(__file__).with_name("mount_helper.py").resolve())
    line = shlex.join([sys.executable, "-ISB", script, _SOCKET, FUSE_DEVICE, fstype])
    helper = Path(PROGRAMS, f"mount.{fstype}")
    helper.write_text(f'#!/bin/sh\nexec {line} "$@"\n')
    helper.chmod(0o755)
    link = Path("/sbin", helper.name)  # mount(8) does not look in $PATH.
    link.unlink(missing_ok=True)
    link.symlink_to(helper)


def tell(order: Order) -> None:
    """Return once the server has obeyed."""
    _ask(order)


def command_for(orders: Mapping[str, str]) -> str:
    """Return a command that gives the order for the word that is added to it."""
    code = (
        "import socket, sys; server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); "
        f"server.connect({_SOCKET!r}); order = {dict(orders)!r}[sys.argv[1]]; "
        "server.send(order.encode() + bytes(1)); server.recv(16)"
    )
    return shlex.join([sys.executable, "-ISBc", code])


def keeps_a_mount_waiting() -> bool:
    return _ask("") != b"0"


def _ask(order: str) -> bytes:
    """The server answers with the number of mount helpers that wait for it."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(_SOCKET)
        server.send(f"{order}\0".encode())
        return server.recv(16)


def contents() -> set[bytes]:
    """Return the bytes of each file that the server has."""
    paths = (Path(top, name) for top, _, names in os.walk(DIRECTORY) for name in names)
    return {path.read_bytes() for path in paths if not path.is_symlink() and path.is_file()}


class _Server:
    """While it hangs it reads no request, so whoever waits can be killed, as on NFS."""

    def __init__(self, protocol: str) -> None:
        os.setsid()
        os.umask(0)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._protocol = protocol
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(_SOCKET)
        self._listener.listen()
        self._state = "return"
        """The last of the orders `die`, `hang` and `return`."""
        self._callers: dict[socket.socket, Filesystem | None] = {}
        """Each with the mount that it is making, which is served once it has hung up."""
        self._waiting: list[tuple[socket.socket, list[str], int]] = []
        self._mounts: list[Filesystem | Link] = []
        self._spared: list[Filesystem | Link] = []

    def serve(self) -> None:
        while True:
            mounts = self._spared if self._state == "hang" else self._spared + self._mounts
            callers = {caller.fileno(): caller for caller in self._callers}
            poller = select.poll()
            for descriptor in (self._listener.fileno(), *callers, *(m.device for m in mounts)):
                poller.register(descriptor, select.POLLIN)
            ready = dict(poller.poll())
            for mount in [each for each in mounts if each.device in ready]:
                if isinstance(mount, Link):
                    mount.answer()
                elif not mount.answer():
                    (self._mounts if mount in self._mounts else self._spared).remove(mount)
                    mount.close()
            for descriptor in sorted(callers.keys() & ready.keys()):
                self._hear(callers[descriptor])
            if self._listener.fileno() in ready:
                self._callers[self._listener.accept()[0]] = None

    def _hear(self, caller: socket.socket) -> None:
        message, devices = b"", list[int]()
        with contextlib.suppress(ConnectionError):
            message, devices, _, _ = socket.recv_fds(caller, 1 << 16, 1)
        mount = self._callers.pop(caller)
        order, *words = os.fsdecode(message).split("\0")
        if order == "mount" and devices:
            self._waiting.append((caller, words, devices[0]))
        else:
            self._mounts += [mount] if mount else []
            self._obey(order)
            with caller, contextlib.suppress(ConnectionError):
                caller.send(b"%d" % len(self._waiting))
        while self._waiting and self._state != "hang":
            self._admit(*self._waiting.pop(0))

    def _obey(self, order: str) -> None:
        if order == "spare":
            self._spared, self._mounts = self._spared + self._mounts, []
        elif order == "go-stale":
            for mount in self._mounts:
                mount.error = errno.ESTALE
        elif order in ("die", "hang", "return"):
            self._state = order
            for mount in (each for each in self._mounts if each.error != errno.ESTALE):
                mount.error = _WHEN_DEAD[self._protocol][0] if order == "die" else 0

    def _admit(self, caller: socket.socket, words: list[str], device: int) -> None:
        try:
            wanted = arguments.parse(self._protocol, words)
            if self._state == "die":
                raise OSError(os.strerror(_WHEN_DEAD[self._protocol][1]))
            directory = os.path.normpath(f"{DIRECTORY}/{wanted.directory}")
            os.makedirs(directory, exist_ok=True)
        except (ValueError, OSError) as refusal:
            os.close(device)
            self._callers[caller], reply = None, [str(refusal)]
        else:
            if is_real(self._protocol):
                os.close(device)
                self._mounts.append(link := Link(directory))  # mount(2) itself calls the server.
                self._callers[caller], options = None, link.mount_options
            else:
                self._callers[caller] = Filesystem(device, directory, wanted.ownership)
                options = "rootmode=40000,user_id=0,group_id=0,allow_other"
                options += ",default_permissions" if wanted.checks_permissions else ""
            fstype = "nfs" if is_real(self._protocol) else ""
            reply = ["", *wanted[:2], fstype, str(wanted.flags), options, wanted.credentials]
        with contextlib.suppress(ConnectionError):  # It was killed while it waited.
            caller.send(os.fsencode("\0".join(reply)))
