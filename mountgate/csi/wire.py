"""Make and serve the calls of `messages`, with grpclib and protobuf.

A caller needs no thread, so it can run in a node's init, which forks and changes its root.
"""

import asyncio
import functools
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpclib import const
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, StreamTerminatedError
from grpclib.server import Server, Stream

from mountgate.csi import messages
from mountgate.csi.messages import Answer, Message, Refusal, Request

Handlers = Mapping[type[Request], Callable[[Any], Message]]

_QUESTIONS = (
    *(messages.GetPluginInfo, messages.Probe, messages.NodeGetInfo, messages.NodeGetCapabilities),
    *(messages.GetPluginCapabilities, messages.ControllerGetCapabilities),
)
_SCALARS = {str: Field.TYPE_STRING, int: Field.TYPE_INT64, bool: Field.TYPE_BOOL}


def _declare(file: FileDescriptorProto, kind: type[Message]) -> None:
    declared = file.message_type.add(name=kind.__name__)
    for name, hint in typing.get_type_hints(kind, include_extras=True).items():
        if name not in kind.__struct_fields__:
            continue
        value, number = typing.get_args(hint)
        field, origin = declared.field.add(name=name, number=number), typing.get_origin(value)
        field.label = Field.LABEL_REPEATED if origin in (list, dict) else Field.LABEL_OPTIONAL
        value = typing.get_args(value)[0] if origin else value
        if origin is dict:
            entry = declared.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
            entry.options.map_entry = True
            entry.field.add(name="key", number=1, type=Field.TYPE_STRING)
            entry.field.add(name="value", number=2, type=Field.TYPE_STRING)
            field.type, field.type_name = Field.TYPE_MESSAGE, entry.name
        elif value in _SCALARS:
            field.type = _SCALARS[value]
        else:
            field.type, field.type_name = Field.TYPE_MESSAGE, value.__name__


def _protobuf_classes() -> dict[str, Any]:
    file = FileDescriptorProto(name="csi.proto", syntax="proto3")
    for kind in vars(messages).values():
        if isinstance(kind, type) and issubclass(kind, Message):
            _declare(file, kind)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


class _Codec(CodecBase):
    """Convert between our typed messages and protobuf's, which does the encoding."""

    __content_subtype__ = "proto"
    _classes = _protobuf_classes()

    def encode(self, message: Message, message_type: type[Message]) -> bytes:
        empty = self._classes[message_type.__name__]()
        return bytes(json_format.ParseDict(msgspec.to_builtins(message), empty).SerializeToString())

    def decode(self, data: bytes, message_type: type[Message]) -> Message:
        parsed = self._classes[message_type.__name__].FromString(data)
        fields = json_format.MessageToDict(parsed, preserving_proto_field_name=True)
        return msgspec.convert(fields, message_type, strict=False)


def _route(kind: type[Request]) -> str:
    return f"/{kind.service}/{kind.__name__}"


class _Connection(Channel):
    def _get_authority(self, host: str, port: int) -> str:
        """Say what the kubelet says. Some servers refuse grpclib's `None:None` for a socket."""
        return "localhost"


async def _call(connection: Channel, request: Request, seconds: float) -> Answer:
    kind = type(request)
    method: Any = UnaryUnaryMethod(connection, _route(kind), kind, kind.reply)
    try:
        return Answer(kind.__name__, "OK", reply=await method(request, timeout=seconds))
    except GRPCError as error:
        code, text = error.status.name, error.message or ""
    except TimeoutError:
        code, text = messages.SILENCE, ""
    except (OSError, StreamTerminatedError) as error:
        text = f"no gRPC reply: {error}"
        return Answer(kind.__name__, "UNAVAILABLE", text, is_hang_up=True)
    except Exception as error:  # grpclib only asserts that there is one whole message.
        code, text = "INTERNAL", f"the reply is not a valid {kind.__name__}Response: {error!r}"
    return Answer(kind.__name__, code, text)


class _Client:
    """The kubelet connects anew for each call, and that is half of what a call costs.

    So here a question that was answered leaves its connection to the next call. Every other call
    closes it, and so the plugin must still accept a new one for each operation on a volume.
    """

    def __init__(self) -> None:
        self.run = asyncio.new_event_loop().run_until_complete
        self._spare: list[Channel] = []

    async def call(self, socket: str, request: Request, seconds: float) -> Answer:
        connection = self._spare.pop() if self._spare else _Connection(path=socket, codec=_Codec())
        answer = await _call(connection, request, seconds)
        if answer.ok and isinstance(request, _QUESTIONS):
            self._spare.append(connection)
        else:
            connection.close()
        return answer

    async def call_all(
        self, socket: str, requests: Sequence[Request], seconds: float
    ) -> list[Answer]:
        # Before these tasks start, the loop reads a GOAWAY that has come to an idle connection.
        return await asyncio.gather(*(self.call(socket, each, seconds) for each in requests))

    async def hang_up(self) -> None:
        while self._spare:
            self._spare.pop().close()


@functools.cache
def _client(pid: int) -> _Client:
    """A forked process must not use its parent's event loop."""
    return _Client()


def call(socket: str, requests: Sequence[Request], seconds: float) -> list[Answer]:
    """Make these calls at the same time, each on a separate connection."""
    client = _client(os.getpid())
    return client.run(client.call_all(socket, requests, seconds))


def hang_up() -> None:
    """Close the idle connections, for which a plugin that is told to stop would wait."""
    client = _client(os.getpid())
    client.run(client.hang_up())


def _handler(kind: type[Request], answer: Callable[[Any], Message]) -> const.Handler:
    async def handle(stream: Stream[Request, Message]) -> None:
        try:
            await stream.send_message(await asyncio.to_thread(answer, await stream.recv_message()))
        except Refusal as refusal:
            raise GRPCError(const.Status[refusal.code], refusal.text) from None

    return const.Handler(handle, const.Cardinality.UNARY_UNARY, kind, kind.reply)


def serve(socket: str, handlers: Handlers) -> None:
    """Answer calls for ever, each in a thread. A socket that is left there is replaced."""
    routes = {_route(kind): _handler(kind, answer) for kind, answer in handlers.items()}

    async def listen() -> None:
        # Left to itself, asyncio would import the executor in each plugin that is forked.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
        server = Server([types.SimpleNamespace(__mapping__=lambda: routes)], codec=_Codec())
        await server.start(path=socket)
        await server.wait_closed()

    asyncio.run(listen())
