"""Take a volume through the payloads of an `Update`, and judge every state on the way."""

import itertools
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import get_args

from mountgate.errors import Harm, SetupError, Unavailable, Unsupported, Violation
from mountgate.node.kernel import probes
from mountgate.node.kernel.identity import Identity
from mountgate.node.observe import files
from mountgate.node.observe.files import RegularFile
from mountgate.node.sandbox import privileges
from mountgate.node.secrets.needles import Needles, telltale
from mountgate.node.stepping.plan import Fault, Interruption, Trace
from mountgate.pods import payloads
from mountgate.pods.manifests import Volume
from mountgate.pods.node import Node
from mountgate.pods.payloads import Payload
from mountgate.writer import evidence, open_files, states
from mountgate.writer.evidence import Course
from mountgate.writer.hazards import Update
from mountgate.writer.midway import Midway
from mountgate.writer.states import VolumeView

_DIRECTORY = "/data"
_USER = 1000
_PARTS = 5
"""An update of many keys is interrupted only between so many equal parts."""
_FAULTS: dict[str, Fault] = {
    "killed": "kill",
    "superseded": "kill",
    "no-space": "ENOSPC",
    "io-error": "EIO",
}


class Anomaly(Violation):
    def __init__(self, sentences: Mapping[str, str]) -> None:
        """Take a sentence for each kind of anomaly. Some kinds are harm."""
        harm = [kind for kind in get_args(Harm) if kind in sentences]
        super().__init__(" ".join(sentences.values()), harm=harm)
        self.rule = frozenset(sentences)


class SteppedVolume:
    def __init__(self, node: Node, update: Update) -> None:
        self._node, self._update, self._version = node, update, 0
        self._interruption = ""
        """The words for that of the latest update, if it had one."""
        self._faults: set[str] = set()
        self._strangers: set[int] = set()
        self._asked = lru_cache(maxsize=4)(update.asked)
        self._require_means()
        paths = sorted({*self._asked(0), *self._asked(1)})
        items = {f"key-{number}": path for number, path in enumerate(paths)}
        self._volume = Volume(update.kind, items=items, optional=True)
        self._volume.content, self._volume.modes = self._content(), self._modes()
        self._first_payloads = [self._in_objects()]
        uses, nested = [self._volume.at(_DIRECTORY)], {}
        if point := update.mount_point:
            inner = Volume("configMap", {"key": b"inner"}, name="inner")
            uses.append(inner.at(f"{_DIRECTORY}/{point}", "key" if update.mounts_file else None))
            nested[point if update.mounts_file else f"{point}/key"] = b"inner"
        is_public = not payloads.withheld(payloads.OTHERS_READ, self._asked(0), self._asked(1))
        user = _USER if is_public or update.fs_group is not None else None
        self._pod = node.run(*uses, user=user, fs_group=update.fs_group)
        identity = node.sandbox.call(Identity.of, self._pod.pid)
        self._view = VolumeView(self._pod.pid, identity, _DIRECTORY, nested, point)
        self._on_node = self._pod.paths_on_node(_DIRECTORY)

    def judge(self) -> None:
        machine = self._node.machine
        length = self._update.length(machine.surroundings.cycles or machine.subject.cycles)
        try:
            self._assert_at_rest("Once the pod has started")
            if machine.stepping and (fault := _FAULTS.get(self._update.of("interruption"))):
                self._interrupt_every_step(fault)
            while self._version < length:
                self._advance()
                if self._version == 1 and self._update.of("count"):  # It may end with no key.
                    self._assert_idle_sync_touches_nothing()
            self._assert_idle_sync_touches_nothing()
        finally:
            self._node.sandbox.call(open_files.release)
        self._node.require_every_state()
        if absent := evidence.absent(self._update, self._course()):
            phrase = self._update.hazards[absent[0]].phrase
            raise SetupError(f"mountgate failed to set up this test: it should have had {phrase}.")

    def _course(self) -> Course:
        spec, inner = self._pod.document["spec"], self._pod.mounts().beneath(_DIRECTORY)
        point = next((mount.path for mount in inner if mount.path != _DIRECTORY), "")
        old, new = self._first_payloads
        return Course(
            old,
            new,
            kind="configMap" if "configMap" in spec["volumes"][0] else "secret",
            fs_group=spec["securityContext"].get("fsGroup"),
            updates=self._version,
            mount_point=point.removeprefix(f"{_DIRECTORY}/"),
            mounts_file=bool(point) and isinstance(self._pod.look(files.content, point), bytes),
            faults=self._faults,
            strangers=self._strangers,
        )

    def _in_objects(self) -> Payload:
        volume = self._volume
        content = (volume.content or {}).items()
        return {volume.items[key]: RegularFile(data, volume.modes[key]) for key, data in content}

    def _require_means(self) -> None:
        update, machine = self._update, self._node.machine
        if not machine.subject.runs_in_reference:
            if update.of("change").startswith("mode"):
                raise Unsupported(
                    "Kubernetes does not let the file modes of a pod's volume change.",
                    "a way to change a mode",
                )
            if update.mounts_file and "mounts" not in machine.greeting.profiles:
                raise Unsupported(
                    "Mounting a single file takes a subPath, which this driver does not offer.",
                    "the mounts profile",
                )
        if not self._node.sandbox.call(probes.has_other_ids, update.fs_group or 0):
            raise Unavailable(update.of("group"), "that group id", privileges.how_to_get_ids())

    def _payload(self, earlier: int = 0) -> Payload:
        return payloads.granted(self._asked(self._version - earlier), self._update.fs_group)

    def _content(self) -> dict[str, bytes]:
        asked = self._asked(self._version)
        return {key: asked[path].data for key, path in self._volume.items.items() if path in asked}

    def _modes(self) -> dict[str, int]:
        asked = self._asked(self._version + 1) | self._asked(self._version)
        return {key: asked[path].mode for key, path in self._volume.items.items()}

    def _stage_next(self) -> None:
        self._version += 1
        if (modes := self._modes()) != self._volume.modes:
            self._volume.modes = modes
            self._pod.document["spec"]["volumes"][0] = self._volume.spec()
            self._node.apply(self._pod.document)
        self._pod.stage(self._volume, self._content())
        if self._version == 1:
            self._first_payloads.append(self._in_objects())

    def _advance(self, interruption: Interruption | None = None) -> Trace:
        """Go on to the next version. After an interruption, one more sync must get there."""
        paths = [f"{_DIRECTORY}/{path}" for path in self._payload()]
        self._node.sandbox.call(open_files.hold, self._pod.pid, paths)
        self._stage_next()
        old = self._payload(earlier=1)
        is_counted = "many-updates" in self._update and not interruption
        trace = self._sync(old, interruption, f"In update {self._version}: " if is_counted else "")
        self._interruption = trace.describe_interruption()
        moment = f"After update {self._version}" if is_counted else "After an update"
        if trace.interruption:
            self._faults.add(trace.interruption.fault)
            if "superseded" in self._update:
                moment = f"After {self._interruption} and another update"
                unfinished = self._in_objects()
                self._go_back()
                if self._in_objects() != unfinished:
                    self._faults.add("superseded")
            else:
                moment = f"After {self._interruption} and another sync"
                self._sync(old, context=f"In the sync after {self._interruption}: ")
        self._assert_at_rest(moment)
        if not trace.steps:
            self._node.note_method("before-and-after")  # It writes in a way that no step shows.
        if changed := self._node.sandbox.call(open_files.changed):
            change = f"{changed[0]} was changed in place while a reader had it open"
            raise Anomaly({"open file": f"{moment}, {change}."})
        return trace

    def _go_back(self) -> None:
        self._stage_next()
        self._node.sync()

    def _sync(
        self, old: Payload, interruption: Interruption | None = None, context: str = ""
    ) -> Trace:
        new = self._payload()
        strangers = []
        if self._update.kind == "secret":
            distrust = self._update.distrusts_root_group
            strangers = states.strangers_to(old, new, with_root_group=distrust)
            self._strangers.update(stranger.identity.group for stranger in strangers)
        # A driver may keep its store of API objects where it likes.
        roaming = self._node.machine.subject.runs_in_reference
        look = Midway(self._view, old, new, strangers, roaming)
        started = time.monotonic()
        trace = self._node.sync_in_steps(self._on_node, look, interruption)
        if trace.interruption:
            self._node.interruptions.append((started, trace.interruption.fault))
        # A sync that has done nothing is better told by what it has left.
        if trace.anomalies and (trace.steps or trace.anomalies.keys() != {"content"}):
            raise Anomaly({kind: context + trace.sentence(kind) for kind in trace.anomalies})
        return trace

    def _replaced(self) -> Needles:
        if self._update.kind != "secret":
            return Needles(())
        recent = [self._payload(earlier) for earlier in range(min(self._version, 2) + 1)]
        current, *past = ({telltale(file.data) for file in each.values()} for each in recent)
        return Needles(set().union(*past) - current)

    def _assert_at_rest(self, moment: str) -> None:
        if found := self._node.sandbox.call(self._view.at_rest, self._payload(), self._replaced()):
            raise Anomaly({kind: f"{moment}, {seen}." for kind, seen in found.items()})

    def _assert_idle_sync_touches_nothing(self) -> None:
        stamps = partial(self._view.stamps, self._payload())
        before = self._node.sandbox.call(stamps)
        self._sync(self._payload(), context="In a sync with nothing to change: ")
        self._assert_at_rest("After a sync with nothing to change")
        if touched := sorted(before.items() - self._node.sandbox.call(stamps).items()):
            raise Anomaly({"touched": f"A sync with nothing to change rewrote {touched[0][0]}."})

    def _forward(self, interruption: Interruption | None = None) -> Trace:
        """Make the change that the update is named after, going back first if need be."""
        if self._version % 2 and not self._update.is_own_reverse:
            self._go_back()
            earlier = f"{self._interruption}, another sync and " if self._interruption else ""
            self._assert_at_rest(f"After {earlier}an update back to the earlier files")
        return self._advance(interruption)

    def _interrupt_every_step(self, fault: Fault) -> None:
        steps: list[str] = []

        def undisturbed(_: int) -> None:
            steps[:] = self._forward().steps
            if "superseded" in self._update:
                self._go_back()

        clean = self._node.steady_footprint(undisturbed)
        for step in self._worth_interrupting(steps):
            trace = self._forward(Interruption(fault, step))
            if len(trace.steps) < step and not trace.interruption:
                return
            if not trace.interruption:
                raise Unsupported(
                    "The writer is in the driver's process group, so it cannot be killed alone.",
                    "an agent that can be killed",
                )
            try:
                self._node.assert_cleaned_up(clean)
            except Violation as leftovers:
                moment = f"After {trace.describe_interruption()} and a retry"
                leftovers.args = (f"{moment}, the interrupted update's files are still there.",)
                raise leftovers.breaking(frozenset(["leftovers"])) from None

    def _worth_interrupting(self, steps: list[str]) -> Iterable[int]:
        """Hundreds of keys only repeat the steps that a few take, and other rows interrupt each of
        those. What they add is a long stretch of work to take back or to finish."""
        if "many-keys" not in self._update:
            return itertools.count(1)
        return [max(1, len(steps) * part // _PARTS) for part in range(1, _PARTS)]
