"""Interrupt a plugin's call at each of its steps, or let another call overtake it there."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from mountgate.csi import publications
from mountgate.csi.messages import Answer
from mountgate.csi.node_with_plugin import NodeWithPlugin
from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.publication import Call, Publication
from mountgate.csi.retries import retried
from mountgate.csi.volume import CsiVolume
from mountgate.errors import Crash, Violation
from mountgate.node.sandbox.layout import PRIVATE
from mountgate.node.stepping.plan import Fault, Interruption, Look, Plan, Trace

Stepped = Call | Literal["republish"]
Pair = tuple[Publication, Publication]

_MOST_STEPS = 48
"""Of a longer call, the first and the last third of this many are taken, and some between."""
_ALWAYS_CHANGING = ("publish", "unpublish")
"""These make and remove the target."""
_PLAN = Plan(["/"], None, ignored=(PRIVATE, "/proc", "/dev/null", "/dev/tty"))


def _chosen(steps: int) -> list[int]:
    if steps <= _MOST_STEPS:
        return list(range(1, steps + 1))
    third = _MOST_STEPS // 3
    between = (third + (steps - 2 * third) * n // third for n in range(1, third + 1))
    return [*range(1, third + 1), *between, *range(steps - third + 1, steps + 1)]


def _note_method(csi: NodeWithPlugin, trace: Trace, has_changed: bool) -> None:
    """A call that changes nothing has no steps. One that does, and has none, was not seen."""
    is_seen = csi.plugin.stepping and (trace.steps or not has_changed)
    csi.note_method("stepping" if is_seen else "before-and-after")


def _brought_to(call: Stepped, use: Publication) -> Callable[[], Answer]:
    if call == "publish" and use.staging and use.volume.staged != "yes":
        retried(use.stage)
    if call in ("republish", "unpublish", "unstage"):
        use.set_up()
        if not use.data:
            use.write_data()
    if call == "unstage":
        use.withdraw()
    work: Callable[[], Answer] = getattr(use, call.removeprefix("re"))
    return work


def _traced(
    csi: NodeWithPlugin,
    work: Callable[[], object],
    interruption: Interruption | None,
    look: Look | None,
) -> Trace:
    """A plugin that dies of an injected fault is started again, as its container would be."""
    if (stepping := csi.plugin.stepping) is None:
        work()
        seen = csi.sandbox.call(look, ()) if look else {}
        return Trace(anomalies={kind: (0, words) for kind, words in seen.items()})
    has_died = False
    stepping.begin(_PLAN._replace(look=look, interruption=interruption, victims=[csi.plugin.pid]))
    try:
        work()
    except Crash:
        has_died = True
        if not (trace := stepping.end()).interruption:
            raise
    else:
        trace = stepping.end()
    if trace.interruption and (has_died or trace.interruption.fault == "kill"):
        csi.plugin.stop()
    return trace


def _shortened(text: str, use: Publication) -> str:
    text = text.replace(use.staging, "STAGING") if use.staging else text
    return text.replace(use.target, "TARGET").replace(use.requests.volume_id, "ID")


def interrupted(
    csi: NodeWithVolumes, volume: CsiVolume, call: Stepped, fault: Fault, read_only: bool
) -> Iterator[Publication]:
    clean = csi.use(volume, read_only=read_only)
    work, mounts = _brought_to(call, clean), csi.node.mounts()
    undisturbed = _traced(csi, partial(retried, work), None, None)
    _note_method(csi, undisturbed, call in _ALWAYS_CHANGING or csi.node.mounts() != mounts)
    clean.tear_down()
    csi.require_every_state()
    for step in _chosen(len(undisturbed.steps)):
        use = csi.use(volume, read_only=read_only)
        csi.plugin.errors.clear()
        trace = _traced(csi, _brought_to(call, use), Interruption(fault, step), None)
        if what := _shortened(trace.describe_interruption(), use):
            csi.circumstance = f"After {what} of {call}: "
        if not csi.plugin.is_running:
            csi.plugin.start_again()
        yield use
        csi.assert_keeps_data(volume)
        csi.assert_secrets_are_kept()
        csi.circumstance = ""


def assert_readable_throughout(use: Publication, work: Callable[[], object]) -> None:
    before = use.csi.sandbox.call(publications.contents, use.real_target)
    trace = _traced(use.csi, work, None, partial(publications.unreadable, use.real_target, before))
    after = use.csi.sandbox.call(publications.named, use.real_target, before)
    for name in (name for name in trace.anomalies if name in after):  # Others were to go.
        raise Violation(_shortened(trace.sentence(name), use))
    _note_method(use.csi, trace, after != before)
    use.csi.require_every_state()


def overtaken(csi: NodeWithVolumes, call: Call, new_pair: Callable[[], Pair]) -> Iterator[Pair]:
    for step in range(1, _MOST_STEPS + 1):
        first, second = new_pair()
        work = _brought_to(call, first)
        _brought_to(call, second)
        rival = csi.plugin.caller(second.request_for(call))
        if stepping := csi.plugin.stepping:
            stepping.begin(_PLAN._replace(interruption=Interruption("hold", step), rival=rival))
        work()
        trace = stepping.end() if stepping else Trace()
        _note_method(csi, trace, call in _ALWAYS_CHANGING)
        if isinstance(trace.rival, list):
            second.note(call, *csi.plugin.checked(trace.rival))
            held = _shortened(trace.steps[step - 1], first)
            csi.circumstance = (
                f"When a second {call} runs while the first is paused before `{held}` "
                f"(step {step}): "
            )
        yield first, second
        csi.circumstance = ""
        if not trace.interruption:
            break
    csi.require_every_state()


def at_once(csi: NodeWithVolumes, call: Call, uses: list[Publication]) -> None:
    for use in uses:
        _brought_to(call, use)
    answers = csi.plugin.call(*(use.request_for(call) for use in uses))
    for use, answer in zip(uses, answers, strict=True):
        use.note(call, answer)
