"""Convert between typed messages and bytes. protobuf does the encoding."""

import functools
import itertools
import types
import typing
from typing import Any, TypeVar

import msgspec
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from mountgate.csi.messages import Message

M = TypeVar("M", bound=Message)

_SCALARS = {str: Field.TYPE_STRING, int: Field.TYPE_INT64, bool: Field.TYPE_BOOL}
"""On the wire, an enumeration and an int32 look like an int64."""
_POOL = descriptor_pool.DescriptorPool()
_NUMBERS = itertools.count()


@functools.cache
def declared(kind: type[Message]) -> Any:
    """Return protobuf's class for a message, which may be one of a user's own."""
    package = f"p{next(_NUMBERS)}"  # A user's message may have the name of one of ours.
    file = FileDescriptorProto(name=package, package=package, syntax="proto3")
    message = file.message_type.add(name=kind.__name__)
    hints = typing.get_type_hints(kind, include_extras=True)
    for name in kind.__struct_fields__:
        if typing.get_origin(hints[name]) is not typing.Annotated:
            raise TypeError(f"{kind.__name__}.{name} needs its number, as in Annotated[str, 1].")
        value, number = typing.get_args(hints[name])
        field, origin = message.field.add(name=name, number=number), typing.get_origin(value)
        field.label = Field.LABEL_REPEATED if origin in (list, dict) else Field.LABEL_OPTIONAL
        if origin is dict:
            entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
            entry.options.map_entry = True
            entry.field.add(name="key", number=1, type=Field.TYPE_STRING)
            entry.field.add(name="value", number=2, type=Field.TYPE_STRING)
            field.type, field.type_name = Field.TYPE_MESSAGE, entry.name
            continue
        if origin in (list, types.UnionType, typing.Union):
            value = typing.get_args(value)[0]
        if value in _SCALARS:
            field.type = _SCALARS[value]
        else:
            inner = declared(value).DESCRIPTOR
            field.type, field.type_name = Field.TYPE_MESSAGE, f".{inner.full_name}"
            file.dependency[:] = sorted({*file.dependency, inner.file.name})
    _POOL.Add(file)
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"{package}.{message.name}"))


def encode(message: Message) -> bytes:
    empty = declared(type(message))()
    return bytes(json_format.ParseDict(msgspec.to_builtins(message), empty).SerializeToString())


def decode(data: bytes, kind: type[M]) -> M:
    parsed = declared(kind).FromString(data)
    fields = json_format.MessageToDict(parsed, preserving_proto_field_name=True)
    return msgspec.convert(fields, kind, strict=False)
