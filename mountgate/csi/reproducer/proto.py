"""Declare for grpcurl just the calls and fields that a script uses, from our own messages."""

import types
import typing
from collections.abc import Iterator, Mapping

from mountgate.csi import messages
from mountgate.csi.messages import Message, Request
from mountgate.trial.reproducers.script import NoReproducer

_PACKAGE = "csi.v1"
_SCALARS = {str: "string", int: "int64", bool: "bool"}
_READ: dict[type[Message], dict[str, object]] = {
    messages.Created: {"volume": {"volume_id": "", "volume_context": {}}},
    messages.Attached: {"publish_context": {}},
    messages.Statistics: {"usage": [dict.fromkeys(("available", "total", "used", "unit"), 0)]},
}
"""What a script reads of the replies."""


class Proto:
    def __init__(self) -> None:
        self._messages: dict[str, dict[int, str]] = {}
        self._services: dict[str, dict[str, None]] = {}

    def method(self, kind: type[Request], fields: Mapping[str, object]) -> str:
        """Declare a call that has these fields, and return its name for `call`."""
        package, _, service = kind.service.rpartition(".")
        if package != _PACKAGE or kind.is_stream:
            raise NoReproducer(f"A script makes only CSI's own unary calls, not {kind.route()}.")
        request = self._message(kind, fields) if fields else self._message(Message, {})
        reply = self._message(
            kind.reply if kind.reply in _READ else Message, _READ.get(kind.reply, {})
        )
        declared = f"rpc {kind.__name__}({request}) returns ({reply});"
        self._services.setdefault(service, {})[declared] = None
        return f"{service}/{kind.__name__}"

    def _message(self, kind: type[Message], fields: Mapping[str, object]) -> str:
        name = "Empty" if kind is Message else kind.__name__
        name += "Request" if issubclass(kind, Request) else ""
        declared = self._messages.setdefault(name, {})
        hints = typing.get_type_hints(kind, include_extras=True)
        for field, value in fields.items():
            annotation, number = typing.get_args(hints[field])
            declared[number] = f"{self._type(annotation, value)} {field} = {number};"
        return name

    def _type(self, annotation: typing.Any, value: typing.Any) -> str:
        origin = typing.get_origin(annotation)
        if origin is dict:
            return "map<string, string>"
        if origin is list:
            (inner,) = typing.get_args(annotation)
            *_, name = (self._type(inner, each) for each in value or [{}])
            return f"repeated {name}"
        if origin in (types.UnionType, typing.Union):
            return self._type(typing.get_args(annotation)[0], value)
        return _SCALARS.get(annotation) or self._message(annotation, value)

    def lines(self) -> Iterator[str]:
        yield f'syntax = "proto3"; package {_PACKAGE};'
        for name, methods in self._services.items():
            yield from _block(f"service {name}", [*methods])
        for name, fields in self._messages.items():
            yield from _block(f"message {name}", [fields[number] for number in sorted(fields)])


def _block(heading: str, members: list[str]) -> list[str]:
    lines = [f"{heading} {{"]
    for member in members:
        if len(lines[-1]) + len(member) > 110:
            lines.append(" ")
        lines[-1] += f" {member}"
    lines[-1] += " }"
    return lines
