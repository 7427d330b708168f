"""Turn requests into bytes and bytes into answers, outside the node.

Only bytes go into the node, which could not import a message that a user's scenario declares.
"""

from collections.abc import Callable, Sequence
from functools import partial

from google.protobuf.message import DecodeError

from mountgate.csi import encoding, journal, messages, wire
from mountgate.csi.messages import Answer, Request
from mountgate.node.sandbox.layout import CSI_SOCKET

_QUESTIONS = (
    *(messages.GetPluginInfo, messages.Probe, messages.NodeGetInfo, messages.NodeGetCapabilities),
    *(messages.GetPluginCapabilities, messages.ControllerGetCapabilities),
)
_KINDS: dict[int, type[Request]] = {}
"""Each kind that has been sent, by the tag that comes back with its outcome."""


def caller(requests: Sequence[Request], seconds: float) -> Callable[[], list[wire.Outcome]]:
    """Return what makes these calls at the same time, when it is run in the node."""
    calls = []
    for request in requests:
        kind = type(request)
        _KINDS[id(kind)] = kind
        encoding.declared(kind.reply)  # A mistake in it is not the plugin's.
        body, is_question = encoding.encode(request), isinstance(request, _QUESTIONS)
        calls.append(wire.Call(id(kind), kind.route(), body, is_question))
    return partial(wire.call, CSI_SOCKET, calls, seconds)


def kind_of(tag: int) -> type[Request]:
    return _KINDS[tag]


def unanswered(request: Request, seconds: float) -> journal.Sent:
    """Return the journal's entry for a call that another process than the init makes."""
    _KINDS[id(type(request))] = type(request)
    return journal.Sent(id(type(request)), encoding.encode(request), seconds)


def answer(outcome: wire.Outcome) -> Answer:
    kind = _KINDS[outcome.tag]
    method = kind.__name__
    if outcome.code != "OK":
        return Answer(method, outcome.code, outcome.text, is_hang_up=outcome.is_hang_up)
    try:
        replies = tuple(encoding.decode(body, kind.reply) for body in outcome.bodies)
    except DecodeError as error:
        return Answer(method, "INTERNAL", f"the reply is not a valid {method}Response: {error}")
    if kind.is_stream:
        return Answer(method, "OK", stream=replies)
    if len(replies) != 1:
        return Answer(method, "INTERNAL", f"the plugin sent {len(replies)} replies, and not one")
    return Answer(method, "OK", reply=replies[0])
