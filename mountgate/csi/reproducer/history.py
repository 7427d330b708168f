"""Read a node's journal: decode its calls, and find where and how a failure has shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mountgate.csi import calls, encoding, journal, messages, signs
from mountgate.csi.messages import Message, Request
from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.retries import CallRefused
from mountgate.csi.signs import Sign
from mountgate.errors import Crash, SubjectFailure
from mountgate.node.planting import operations as op


@dataclass(frozen=True)
class Call:
    request: Request
    seconds: float
    code: str
    """Of the last answer."""
    reply: Message
    is_joined: bool = False
    tries: int = 0
    """How often it was made, if it was to be repeated until the plugin said OK."""

    @property
    def volume_id(self) -> str:
        if isinstance(self.reply, messages.Created):
            return self.reply.volume.volume_id
        return str(getattr(self.request, "volume_id", ""))


Step = journal.Event | Call


class Case(NamedTuple):
    steps: Sequence[Step]
    sign: Sign
    """What has shown after the last of them."""
    is_harm: bool


def decoded(sent: journal.Sent) -> Call:
    kind = calls.kind_of(sent.tag)
    reply = Message()
    if sent.code == "OK" and kind in (messages.CreateVolume, messages.ControllerPublishVolume):
        reply = encoding.decode(sent.reply, kind.reply)
    return Call(encoding.decode(sent.body, kind), sent.seconds, sent.code, reply, sent.is_joined)


def _with_calls(events: Sequence[journal.Event]) -> list[Step]:
    """Make one step of a call and its retries."""
    steps: list[Step] = []
    is_insisted, retried_at = False, None
    for event in events:
        if isinstance(event, journal.Insisted):
            is_insisted, retried_at = True, None
        elif isinstance(event, journal.Sent):
            call = replace(decoded(event), tries=int(is_insisted))
            first = None if retried_at is None else steps[retried_at]
            if isinstance(first, Call) and first.request == call.request:
                call = replace(call, tries=first.tries + 1)
                del steps[retried_at:]
            is_insisted, retried_at = (
                False,
                len(steps) if call.tries and call.code != "OK" else None,
            )
            steps.append(call)
        else:
            retried_at = retried_at if isinstance(event, op.Operation) else None
            steps.append(event)
    return steps


def last_call(steps: Sequence[Step]) -> Call | None:
    return next((step for step in reversed(steps) if isinstance(step, Call)), None)


def _signs_in_answer(csi: NodeWithVolumes, call: Call, failure: Exception) -> Iterator[Sign]:
    """Yield what a message that speaks of the last answer, or of the plugin's life, can mean."""
    said, method = str(failure), type(call.request).__name__
    if isinstance(failure, Crash) and "The plugin " in said:
        yield signs.DIED
    elif call.code == messages.SILENCE and f"did not answer {method}" in said:
        yield signs.SILENT
    elif isinstance(failure, CallRefused) or f"{method} answered {call.code}" in said:
        yield signs.REFUSED
    elif isinstance(call.request, messages.NodeGetVolumeStats) and f"{method} sa" in said:
        for disk in (disk for disk in csi.disks if disk.handle == call.volume_id):
            yield signs.wrong_total(disk.size)


def cases(csi: NodeWithVolumes, failure: Exception) -> Iterator[Case]:
    """Yield each way to show a failure. If it has done harm, only that harm will do."""
    steps = _with_calls(csi.sandbox.call(journal.read))
    harm = failure.harm if isinstance(failure, SubjectFailure) else ()
    is_harm = bool(harm)
    found: dict[Sign, int] = {}
    for at, step in enumerate(steps):
        if not (isinstance(step, journal.Seen) and step.message):
            continue
        # A message names only the first look that has found each kind of harm.
        if {*step.harm} & {*harm} if harm else step.message in str(failure):
            found.setdefault(step.sign, at)
    yield from (Case(steps[:at], sign, is_harm) for sign, at in found.items())
    if found:
        return
    ends = (at for at, step in enumerate(steps) if isinstance(step, journal.Finished))
    own = steps[: next(ends, len(steps))]
    looked = own[:-1] if own and isinstance(own[-1], journal.Counted) else own
    if looked and isinstance(look := looked[-1], journal.Seen) and not look.message:
        yield Case(looked[:-1], look.sign, is_harm)
    elif not is_harm and "The plugin does not start again" in str(failure):
        yield Case(own, signs.NO_START, is_harm)
    elif not is_harm and (call := last_call(own)):
        yield from (Case(own, sign, is_harm) for sign in _signs_in_answer(csi, call, failure))


def why_no_case(csi: NodeWithVolumes) -> str:
    events = csi.sandbox.call(journal.read)
    reasons = (event.why for event in events if isinstance(event, journal.Unprintable))
    return next(reasons, "A script has no test for what this scenario looks at.")
