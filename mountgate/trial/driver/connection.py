"""The harness's side of the protocol. It believes nothing that it can check."""

from typing import TypeVar

import msgspec

from mountgate.errors import Crash, ProtocolError, SetupError, Timeout, Unsupported
from mountgate.node.sandbox.process import Flood, Process
from mountgate.node.supervision.child import describe_exit
from mountgate.trial.driver import protocol
from mountgate.trial.driver.protocol import Greeting, Reply, Request

T = TypeVar("T")

_EXAMPLES: dict[type, str] = {
    Greeting: '{"protocol": 1, "name": "…", "profiles": ["…"]}',
    Reply: '{"ok": true} or {"ok": false, "error": "…"}',
}


def _excerpt(sent: bytes) -> str:
    return repr(sent[:120].decode(errors="replace")) + ("…" if len(sent) > 120 else "")


class Connection:
    def __init__(self, process: Process, seconds: float) -> None:
        self.process = process
        self.seconds = seconds
        self.broken = False
        """A request went unanswered, so later replies could not be matched to their requests."""

    def greet(self, hello: protocol.Hello) -> Greeting:
        try:
            greeting = self._exchange(hello, Greeting)
        except (Crash, Timeout) as error:
            expected = f"Expected a greeting such as {_EXAMPLES[Greeting]}."
            raise SetupError(f"The driver could not start. {error} {expected}") from None
        if greeting.protocol != protocol.VERSION:
            raise ProtocolError(
                f"The driver speaks protocol {greeting.protocol}; expected {protocol.VERSION}."
            )
        if not {*greeting.profiles} & {*protocol.PROFILES}:
            raise ProtocolError(
                f"The driver declares the profiles {greeting.profiles}; "
                f"expected at least one of {', '.join(protocol.PROFILES)}."
            )
        return greeting

    def request(self, request: Request) -> Reply:
        """An ordinary reply, which may be a refusal. Anything worse is raised."""
        reply = self._exchange(request, Reply)
        match reply.problem:
            case "unsupported":
                detail = f": {reply.error}" if reply.error else "."
                raise Unsupported(f"The implementation does not support `{request.verb}`{detail}")
            case "crash":
                raise Crash(reply.error or f"The implementation crashed in `{request.verb}`.")
            case "setup":
                raise SetupError(reply.error or f"The driver could not do `{request.verb}`.")
        return reply

    def _exchange(self, request: Request, kind: type[T]) -> T:
        self.broken = True
        request.timeout = self.seconds
        expected = f"Expected one line such as {_EXAMPLES[kind]}; logs belong on standard error."
        if self.process.stdout:
            sent = _excerpt(self.process.stdout)
            raise ProtocolError(f"The driver sent {sent} without being asked. {expected}")
        try:
            line = self.process.exchange(msgspec.json.encode(request), self.seconds)
        except Timeout:
            raise Timeout(
                f"`{request.verb}` did not finish in {self.seconds:g} s, and was ended.{self._rest}"
            ) from None
        except Flood:
            raise ProtocolError(
                f"The driver answered `{request.verb}` with over 1 MiB and no end of line, "
                f"starting {_excerpt(self.process.stdout)}. {expected}"
            ) from None
        if line is None:
            raise Crash(
                f"The driver {describe_exit(self.process.status() or 0)} "
                f"instead of answering `{request.verb}`.{self._rest}"
            )
        try:
            answer = msgspec.json.decode(line, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ProtocolError(
                f"The driver answered `{request.verb}` with {_excerpt(line)} ({error}). {expected}"
            ) from None
        self.broken = False
        return answer

    @property
    def _rest(self) -> str:
        unfinished = self.process.stdout
        return f" It had sent {_excerpt(unfinished)}, with no newline." if unfinished else ""
