"""The kernel's NFS server, in the node's own network namespace.

It needs none of nfs-utils. What rpc.mountd would answer is written to the server's caches first.
"""

import contextlib
import functools
import os
import signal
import socket
import sys
from pathlib import Path
from typing import NamedTuple

from mountgate.node.kernel import forks, probes, syscalls
from mountgate.node.nfs import rpc
from mountgate.node.sandbox.layout import PRIVATE

ADDRESS = ("127.0.0.1", 2049)

_PORT_MAPPER = ("127.0.0.1", 111)
_VERSION_3 = Path("/sys/module/nfsv3")
_NEVER = 2**31 - 1
_EXPORT_FLAGS = 0x2 | 0x400 | 0x2000
"""insecure, no_subtree_check and fsid. Root is not squashed."""
_FSID = 1


@functools.cache
def is_available() -> bool:
    if not probes.is_in_guest():
        return False
    # Only a module that was loaded has `initstate`. A built-in client has version 3 by default.
    lacks_version = Path("/sys/module/nfs/initstate").exists() and not _VERSION_3.exists()
    return not lacks_version and {"nfs", "nfsd"} <= {*Path("/proc/filesystems").read_text().split()}


def _agree_to_everything(listener: socket.socket) -> None:
    """The server does not start until it has registered with a port mapper."""
    while True:
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            while call := rpc.Call.of(rpc.receive(connection)):
                connection.sendall(call.reply((1).to_bytes(4) if call.procedure else b""))


@functools.cache
def start() -> str:
    """Return the server's controls. Call this in the init, whose end then stops the server."""
    os.mkdir(mount_point := f"{PRIVATE}/nfsd")
    syscalls.mount("nfsd", mount_point, "nfsd")
    controls = f"/proc/{os.getpid()}/fd/{os.open(mount_point, syscalls.O_PATH)}"
    syscalls.umount(mount_point, syscalls.MNT_DETACH)
    with socket.create_server(_PORT_MAPPER) as listener:
        mapper = forks.fork(lambda: _agree_to_everything(listener))
    try:
        Path(controls, "versions").write_text("+3 -4\n")
        Path(controls, "portlist").write_text(f"tcp {ADDRESS[1]}\n")
        Path(controls, "threads").write_text("1\n")
    finally:
        os.kill(mapper, signal.SIGKILL)
    return controls


def _hex(data: bytes) -> str:
    return f"\\x{data.hex()}"


def _tell(cache: str, *words: object) -> None:
    Path("/proc/net/rpc", cache, "channel").write_text(" ".join(map(str, words)) + "\n")


class Export(NamedTuple):
    """A directory, for the client with one address."""

    client: str
    directory: str

    @property
    def _key(self) -> tuple[object, ...]:
        return self.client, 1, _hex(_FSID.to_bytes(4, sys.byteorder)), _NEVER

    def begin(self) -> bytes:
        """Return the directory's file handle."""
        path = _hex(os.fsencode(self.directory))
        _tell("auth.unix.ip", "nfsd", self.client, _NEVER, self.client)
        _tell("nfsd.export", self.client, path, _NEVER, _EXPORT_FLAGS, 65534, 65534, _FSID)
        _tell("nfsd.fh", *self._key, path)
        with open(f"{start()}/filehandle", "r+b", buffering=0) as dialogue:
            dialogue.write(f"{self.client} {path} 64\n".encode())
            return bytes.fromhex(dialogue.read(4096).decode().removeprefix("\\x"))

    def withdraw(self) -> None:
        """As `exportfs -u`. From now on the server answers that each handle is stale."""
        _tell("nfsd.fh", *self._key)
