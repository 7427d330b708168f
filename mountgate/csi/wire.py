"""Make and serve gRPC calls on a socket, with grpclib.

A caller needs no thread, so it can run in a node's init, which forks and changes its root.
"""

import asyncio
import functools
import os
import types
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from grpclib import const
from grpclib.client import Channel
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, StreamTerminatedError
from grpclib.server import Server, Stream

from mountgate.csi import encoding, journal, messages
from mountgate.csi.messages import Message, Refusal, Request

Handlers = Mapping[type[Request], Callable[[Any], Message]]

for _kind in vars(messages).values():  # Once here, and not in each plugin that is forked.
    if isinstance(_kind, type) and issubclass(_kind, Message):
        encoding.declared(_kind)


class Call(NamedTuple):
    tag: int
    route: str
    body: bytes
    is_question: bool
    """It asks about the plugin, and not about a volume."""


class Outcome(NamedTuple):
    tag: int
    code: str
    text: str = ""
    bodies: tuple[bytes, ...] = ()
    is_hang_up: bool = False


class _Bytes(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: object) -> bytes:
        return message

    def decode(self, data: bytes, message_type: object) -> bytes:
        return data


class _Connection(Channel):
    def _get_authority(self, host: str, port: int) -> str:
        """Say what the kubelet says. Some servers refuse grpclib's `None:None` for a socket."""
        return "localhost"


async def _call(connection: Channel, call: Call, seconds: float) -> Outcome:
    shape = const.Cardinality.UNARY_STREAM  # On the wire, one reply is a stream of one.
    try:
        async with connection.request(call.route, shape, bytes, bytes, timeout=seconds) as stream:
            await stream.send_message(call.body, end=True)
            bodies = [body async for body in stream]
    except GRPCError as error:
        return Outcome(call.tag, error.status.name, error.message or "")
    except TimeoutError:
        return Outcome(call.tag, messages.SILENCE)
    except (OSError, StreamTerminatedError) as error:
        return Outcome(call.tag, "UNAVAILABLE", f"no gRPC reply: {error}", is_hang_up=True)
    except Exception as error:  # grpclib only asserts that a message is whole.
        return Outcome(call.tag, "INTERNAL", f"the reply is not valid gRPC: {error!r}")
    return Outcome(call.tag, "OK", bodies=tuple(bodies))


class _Client:
    """The kubelet connects anew for each call, and that is half of what a call costs.

    So here a question that was answered leaves its connection to the next call. Every other call
    closes it, and so the plugin must still accept a new one for each operation on a volume.
    """

    def __init__(self) -> None:
        self.run = asyncio.new_event_loop().run_until_complete
        self._spare: list[Channel] = []

    async def call(self, socket: str, call: Call, seconds: float) -> Outcome:
        connection = self._spare.pop() if self._spare else _Connection(path=socket, codec=_Bytes())
        outcome = await _call(connection, call, seconds)
        if outcome.code == "OK" and call.is_question:
            self._spare.append(connection)
        else:
            connection.close()
        return outcome

    async def call_all(self, socket: str, calls: Sequence[Call], seconds: float) -> list[Outcome]:
        # Before these tasks start, the loop reads a GOAWAY that has come to an idle connection.
        return await asyncio.gather(*(self.call(socket, each, seconds) for each in calls))

    async def hang_up(self) -> None:
        while self._spare:
            self._spare.pop().close()


@functools.cache
def _client(pid: int) -> _Client:
    """A forked process must not use its parent's event loop."""
    return _Client()


def call(socket: str, calls: Sequence[Call], seconds: float) -> list[Outcome]:
    """Make these calls at the same time, each on a separate connection."""
    client = _client(os.getpid())
    outcomes = client.run(client.call_all(socket, calls, seconds))
    for at, (each, outcome) in enumerate(zip(calls, outcomes, strict=True)):
        if not each.is_question:
            reply = b"".join(outcome.bodies[:1])
            journal.note(journal.Sent(each.tag, each.body, seconds, outcome.code, reply, at > 0))
    return outcomes


def hang_up() -> None:
    """Close the idle connections, for which a plugin that is told to stop would wait."""
    client = _client(os.getpid())
    client.run(client.hang_up())


def _handler(kind: type[Request], answer: Callable[[Any], Message]) -> const.Handler:
    async def handle(stream: Stream[bytes, bytes]) -> None:
        request = encoding.decode(await stream.recv_message() or b"", kind)
        try:
            await stream.send_message(encoding.encode(await asyncio.to_thread(answer, request)))
        except Refusal as refusal:
            raise GRPCError(const.Status[refusal.code], refusal.text) from None

    return const.Handler(handle, const.Cardinality.UNARY_UNARY, bytes, bytes)


def serve(socket: str, handlers: Handlers) -> None:
    """Answer calls for ever, each in a thread. A socket that is left there is replaced."""
    routes = {kind.route(): _handler(kind, answer) for kind, answer in handlers.items()}

    async def listen() -> None:
        # Left to itself, asyncio would import the executor in each plugin that is forked.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
        server = Server([types.SimpleNamespace(__mapping__=lambda: routes)], codec=_Bytes())
        await server.start(path=socket)
        await server.wait_closed()

    asyncio.run(listen())
