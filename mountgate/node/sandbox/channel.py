"""Send Python objects and file descriptors over a Unix socket, between our own processes."""

import contextlib
import pickle
import select
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from mountgate.node.kernel import forks

T = TypeVar("T")

_LENGTH = struct.Struct("Q")
_TIMEVAL = struct.Struct("ll")
_ROOM_FOR_DESCRIPTORS = 64
_TICK_MILLISECONDS = 250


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

    def has_hung_up(self) -> bool:
        try:
            return not self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def limit(self, seconds: int) -> None:
        """Give up on a call after so long a silence. `settimeout` would add a poll to each step."""
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self.socket.setsockopt(socket.SOL_SOCKET, option, _TIMEVAL.pack(seconds, 0))

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        frame = _LENGTH.pack(len(body)) + body
        sent = socket.send_fds(self.socket, [frame], descriptors) if descriptors else 0
        if sent < len(frame):
            self.socket.sendall(frame[sent:])

    def receive(self) -> tuple[Any, list[int]]:
        """The next message and its descriptors. EOFError when the other side is gone."""
        start, rights, _, _ = self.socket.recvmsg(_LENGTH.size, _ROOM_FOR_DESCRIPTORS)
        descriptors = [*memoryview(rights[0][2]).cast("i")] if rights else []
        (size,) = _LENGTH.unpack(self._completed(start, _LENGTH.size))
        return pickle.loads(self._completed(b"", size)), descriptors

    def result(self, meanwhile: Callable[[], bool] | None = None) -> Any:
        """Receive the outcome of `forks.attempt`, and raise it if it is an exception.

        `meanwhile` is called a few times in each second of silence, and says whether to wait on.
        """
        try:
            if meanwhile:
                (poller := select.poll()).register(self.socket, select.POLLIN)
                while not poller.poll(_TICK_MILLISECONDS):
                    if not meanwhile():
                        raise BlockingIOError
            (value, error), _ = self.receive()
        except (BlockingIOError, KeyboardInterrupt) as cause:
            self._give_up(cause)
        if error is not None:
            raise error
        return value

    def call(
        self,
        work: Callable[..., T],
        descriptors: Sequence[int] = (),
        meanwhile: Callable[[], bool] | None = None,
    ) -> T:
        """Have the other side, which is in `serve`, call `work` with these descriptors."""
        try:
            self.send(work, descriptors)
        except (BlockingIOError, KeyboardInterrupt) as cause:
            self._give_up(cause)
        return self.result(meanwhile)  # type: ignore[no-any-return]

    def serve(self, *context: object) -> None:
        """Answer calls until the other side is gone. `context` is passed to each call first."""
        while self.serve_one(*context):
            pass

    def serve_one(self, *context: object) -> bool:
        """Answer one call. False if the other side is gone."""
        with contextlib.suppress(EOFError, ConnectionError):
            work, descriptors = self.receive()
            self.send(forks.attempt(lambda: work(*context, *descriptors)))
            return True
        return False

    def _completed(self, data: bytes, size: int) -> bytes:
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data

    def _give_up(self, cause: BaseException) -> NoReturn:
        """A late answer would be taken for the next call's, so an abandoned call is the last."""
        self.socket.shutdown(socket.SHUT_RDWR)
        raise TimeoutError("no answer") if isinstance(cause, BlockingIOError) else cause from None
