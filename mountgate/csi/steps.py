"""A layer of `CsiNode`: interrupt a call at each of its steps, or let another overtake it there."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from mountgate.csi import journal, publications
from mountgate.csi.messages import Answer, Request
from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.publication import Call, Publication
from mountgate.csi.volume import CsiVolume
from mountgate.errors import Crash, Violation
from mountgate.node.sandbox.layout import PRIVATE
from mountgate.node.stepping.plan import Fault, Interruption, Plan, Trace

Stepped = Call | Literal["republish"]
Pair = tuple[Publication, Publication]

_MOST_STEPS = 48
_ALWAYS_CHANGING = ("publish", "unpublish")
"""These make and remove the target."""
_PLAN = Plan(["/"], None, ignored=(PRIVATE, "/proc", "/dev/null", "/dev/tty"))


def chosen(steps: list[str], most: int = _MOST_STEPS) -> list[int]:
    """Return the numbers of the steps to try, from 1.

    If there are too many, the middle of each run of equal steps goes first, as among mkfs's writes.
    Of the rest, the first and the last third of `most` are taken, and some between.
    """
    numbers = [*range(1, len(steps) + 1)]
    if len(numbers) > most:
        numbers = [n for n in numbers if n < 3 or steps[n - 3 : n + 1] != [steps[n - 1]] * 4]
    if len(numbers) <= most:
        return numbers
    third = most // 3
    rest = numbers[third:-third]
    between = (rest[len(rest) * (2 * n + 1) // (2 * third)] for n in range(third))
    return [*numbers[:third], *between, *numbers[-third:]]


def _brought_to(call: Stepped, use: Publication) -> Callable[[], Answer]:
    if call == "publish" and use.staging and use.volume.staged != "yes":
        use.until_ok(use.stage)
    if call in ("republish", "unpublish", "unstage"):
        use.set_up()
        if not use.data:
            use.write_data()
    if call == "unstage":
        use.withdraw()
    work: Callable[[], Answer] = getattr(use, call.removeprefix("re"))
    return work


def _turn(call: Call, use: Publication) -> str:
    """Return what the kubelet makes one call at a time for: a volume, or to unpublish a target."""
    return use.target if call == "unpublish" else use.requests.volume_id


def _shortened(text: str, use: Publication) -> str:
    text = text.replace(use.staging, "STAGING") if use.staging else text
    return text.replace(use.target, "TARGET").replace(use.requests.volume_id, "ID")


class NodeWithSteps(NodeWithVolumes):
    def require_stepping(self) -> None:
        """Keep the scenario from passing unless the plugin can be paused at each system call."""
        self.method = "stepping" if self.plugin.stepping else "before-and-after"

    def at_once(self, call: Call, uses: list[Publication]) -> None:
        """Make a call for each at the same time, as far as the kubelet would."""
        for use in uses:
            _brought_to(call, use)
        while uses:
            now = [*{_turn(call, use): use for use in reversed(uses)}.values()][::-1]
            answers = self.plugin.call(*(use.request_for(call) for use in now))
            for use, answer in zip(now, answers, strict=True):
                use.note(call, answer)
            uses = [use for use in uses if use not in now]

    def overtaken(self, call: Call, new_pair: Callable[[], Pair]) -> Iterator[Pair]:
        """Yield a pair for each step of a call: the first was paused there while the second ran.

        Where the kubelet would have the second wait for the first, they are called in turn, once.
        """
        for step in range(1, _MOST_STEPS + 1):
            first, second = new_pair()
            if first is not second and _turn(call, first) == _turn(call, second):
                self.at_once(call, [first, second])
                yield first, second
                return
            work = _brought_to(call, first)
            _brought_to(call, second)
            rival = self.plugin.caller(request := second.request_for(call))
            if stepping := self.plugin.stepping:
                stepping.begin(_PLAN._replace(interruption=Interruption("hold", step), rival=rival))
            self.journal.note(journal.StepsBegin())
            work()
            trace = stepping.end() if stepping else Trace()
            self._note_end(trace, request)
            self._note_steps(trace, call in _ALWAYS_CHANGING)
            if isinstance(trace.rival, list):
                second.note(call, *self.plugin.checked(trace.rival))
                held = _shortened(trace.steps[step - 1], first)
                self.circumstance = (
                    f"When a second {call} runs while the first is paused before `{held}` "
                    f"(step {step}): "
                )
            yield first, second
            self.circumstance = ""
            if not trace.interruption:
                break
        self.require_every_state()

    def interrupted(
        self, volume: CsiVolume, call: Stepped, fault: Fault, *, read_only: bool = False
    ) -> Iterator[Publication]:
        """Yield a new pod's publication for each step of a call, with the fault injected there."""
        clean = self.use(volume, read_only=read_only)
        work, mounts = _brought_to(call, clean), self.node.mounts()
        undisturbed = self._traced(partial(clean.until_ok, work), _PLAN)
        self._note_steps(undisturbed, call in _ALWAYS_CHANGING or self.node.mounts() != mounts)
        clean.tear_down()
        self.require_every_state()
        for step in chosen(undisturbed.steps):
            use = self.use(volume, read_only=read_only)
            self.through_steps(_brought_to(call, use), use, call, Interruption(fault, step))
            yield use
            self.assert_keeps_data(volume)
            self.assert_secrets_are_kept()
            self.circumstance = ""

    def through_steps(
        self, work: Callable[[], object], use: Publication, name: str, fault: Interruption | None
    ) -> Trace:
        # Do work with a fault at one of its steps, and restart a plugin that has died of it.
        self.plugin.errors.clear()
        trace = self._traced(work, _PLAN._replace(interruption=fault))
        if what := _shortened(trace.describe_interruption(), use):
            self.circumstance = f"After {what} of {name}: "
        if not self.plugin.is_running:
            self.plugin.start_again()
        return trace

    def assert_readable_throughout(self, use: Publication, work: Callable[[], object]) -> None:
        """Fail if at any of the plugin's steps in this work a file is missing or empty."""
        before = self.sandbox.call(publications.contents, use.real_target)
        look = partial(publications.unreadable, use.real_target, before)
        trace = self._traced(work, _PLAN._replace(look=look))
        after = self.sandbox.call(publications.named, use.real_target, before)
        for name in (name for name in trace.anomalies if name in after):  # Others were to go.
            raise Violation(_shortened(trace.sentence(name), use))
        self._note_steps(trace, after != before)
        self.require_every_state()

    def _note_steps(self, trace: Trace, has_changed: bool) -> None:
        """A call that changes nothing has no steps. One that does, and has none, was not seen."""
        is_seen = self.plugin.stepping and (trace.steps or not has_changed)
        self.note_method("stepping" if is_seen else "before-and-after")

    def _note_end(self, trace: Trace, rival: Request | None = None) -> Trace:
        from mountgate.csi import calls  # It needs the csi extra.

        end = journal.StepsEnd()
        if struck := trace.interruption:
            sent = calls.unanswered(rival, self.machine.seconds) if rival else None
            end = journal.StepsEnd(struck.fault, trace.steps[: struck.step], sent)
        self.journal.note(end)
        return trace

    def _traced(self, work: Callable[[], object], plan: Plan) -> Trace:
        """A plugin that dies of an injected fault is started again, as its container would be."""
        if (stepping := self.plugin.stepping) is None:
            work()
            seen = self.sandbox.call(plan.look, ()) if plan.look else {}
            return Trace(anomalies={kind: (0, words) for kind, words in seen.items()})
        stepping.begin(plan._replace(victims=[self.plugin.pid]))
        self.journal.note(journal.StepsBegin())
        try:
            work()
        except Crash:
            if not (trace := self._note_end(stepping.end())).interruption:
                raise
            self.plugin.stop()
            return trace
        trace = self._note_end(stepping.end())
        if trace.interruption and trace.interruption.fault == "kill":
            self.plugin.stop()
        return trace
