"""Python objects and file descriptors over a Unix socket, between our own processes."""

import pickle
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mountgate.kernel import forks

T = TypeVar("T")

_LENGTH = struct.Struct("Q")
_MOST_DESCRIPTORS = 4


class Channel:
    def __init__(self, connection: socket.socket | int) -> None:
        self.socket = (
            socket.socket(fileno=connection) if isinstance(connection, int) else connection
        )

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        near, far = socket.socketpair()
        return cls(near), cls(far)

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        frame = _LENGTH.pack(len(body)) + body
        sent = socket.send_fds(self.socket, [frame], descriptors) if descriptors else 0
        if sent < len(frame):
            self.socket.sendall(frame[sent:])

    def receive(self) -> tuple[Any, list[int]]:
        """The next message and its descriptors. EOFError when the other side is gone."""
        start, descriptors, _, _ = socket.recv_fds(self.socket, _LENGTH.size, _MOST_DESCRIPTORS)
        (size,) = _LENGTH.unpack(start + self._exactly(_LENGTH.size - len(start)))
        return pickle.loads(self._exactly(size)), descriptors

    def result(self) -> Any:
        """Receive the outcome of `forks.attempt`, and raise it if it is an exception."""
        (value, error), _ = self.receive()
        if error is not None:
            raise error
        return value

    def call(self, work: Callable[..., T], descriptors: Sequence[int] = ()) -> T:
        """Have the other side, which is in `serve`, call `work` with these descriptors."""
        self.send(work, descriptors)
        return self.result()  # type: ignore[no-any-return]

    def serve(self, *context: object) -> None:
        """Answer calls until the other side is gone. `context` is passed to each call first."""
        try:
            while True:
                work, descriptors = self.receive()
                self.send(forks.attempt(lambda: work(*context, *descriptors)))  # noqa: B023
        except (EOFError, ConnectionError):
            return

    def _exactly(self, size: int) -> bytearray:
        buffer = bytearray(size)
        view = memoryview(buffer)
        while view:
            if not (count := self.socket.recv_into(view)):
                raise EOFError
            view = view[count:]
        return buffer
