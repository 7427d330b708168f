"""The connection of one NFS mount to the kernel's server. It hangs while nobody calls `answer`."""

import errno
import select
import socket
import struct

from mountgate.node.nfs import kernel_server, rpc

_MOUNT_PROGRAM, _MOUNT_PROCEDURE, _AUTH_UNIX = 100005, 1, 1


class Link:
    def __init__(self, directory: str) -> None:
        self.error = 0
        """ESTALE withdraws the export. With any other, calls fail with EIO, as `soft` ones do."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        # An address of its own lets this mount go stale alone.
        client = socket.inet_ntoa(bytes((127, 1)) + self._port.to_bytes(2))
        self._export = kernel_server.Export(client, directory)
        self._handle = self._export.begin()
        self._clients: dict[int, socket.socket] = {}
        self._server: socket.socket | None = None
        self.listen()

    def listen(self) -> None:
        """Take a poller of this process's own. A fork would share its parent's."""
        self._poller = select.epoll()
        self._poller.register(self._listener, select.EPOLLIN)

    @property
    def device(self) -> int:
        """It is readable when there is something to `answer`."""
        return self._poller.fileno()

    @property
    def mount_options(self) -> str:
        """With `noac` a fault shows at once, as it does on any mount after `acdirmax` seconds."""
        ports = f"port={self._port},mountport={self._port}"
        return f"vers=3,addr=127.0.0.1,proto=tcp,mountproto=tcp,{ports},hard,nolock,noac"

    def answer(self) -> None:
        for descriptor, _ in self._poller.poll(0):
            if client := self._clients.get(descriptor):
                try:
                    client.sendall(self._reply(rpc.receive(client)))
                except ConnectionError:
                    self._poller.unregister(client)
                    self._clients.pop(descriptor).close()
            else:
                client = self._listener.accept()[0]
                self._clients[client.fileno()] = client
                self._poller.register(client, select.EPOLLIN)

    def _reply(self, record: bytes) -> bytes:
        call = rpc.Call.of(record)
        if call.program == _MOUNT_PROGRAM:
            return call.reply(self._mounted() if call.procedure == _MOUNT_PROCEDURE else b"")
        if self.error == errno.ESTALE:
            self._export.withdraw()
        elif self.error:
            return call.reply(status=rpc.SYSTEM_ERROR)
        self._server = self._server or socket.create_connection(
            kernel_server.ADDRESS, source_address=(self._export.client, 0)
        )
        self._server.sendall(record)
        return rpc.receive(self._server)

    def _mounted(self) -> bytes:
        """Return what rpc.mountd would: no error, the handle, and one way to authenticate."""
        padded = self._handle + bytes(-len(self._handle) % 4)
        return struct.pack("!4xI", len(self._handle)) + padded + struct.pack("!II", 1, _AUTH_UNIX)
