"""Sun RPC over TCP, as in RFC 5531: enough to tell calls apart, and to answer a few."""

import socket
import struct
from typing import NamedTuple

SUCCESS, SYSTEM_ERROR = 0, 5

_LAST_FRAGMENT = 1 << 31
_CALL = struct.Struct("!4xI8xI4xI")


class Call(NamedTuple):
    id: int
    program: int
    procedure: int

    @classmethod
    def of(cls, record: bytes) -> "Call":
        return cls(*_CALL.unpack_from(record))

    def reply(self, results: bytes = b"", status: int = SUCCESS) -> bytes:
        body = struct.pack("!II12xI", self.id, 1, status) + results
        return struct.pack("!I", _LAST_FRAGMENT | len(body)) + body


def receive(connection: socket.socket) -> bytes:
    """Return one record with its header. Linux sends each as a single fragment."""
    header = connection.recv(4, socket.MSG_WAITALL)
    size = int.from_bytes(header) & ~_LAST_FRAGMENT
    if not size or len(body := connection.recv(size, socket.MSG_WAITALL)) < size:
        raise ConnectionResetError
    return header + body
