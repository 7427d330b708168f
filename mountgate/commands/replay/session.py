"""Carry out `mountgate replay`: read the input, replay each workload, and fill the report."""

import argparse
import contextlib
from dataclasses import dataclass, replace

from mountgate import options
from mountgate.commands.replay.checks import claims, references
from mountgate.commands.replay.images.library import Library
from mountgate.commands.replay.inputs.reading import Inputs
from mountgate.commands.replay.kinds import KINDS
from mountgate.commands.replay.layout import WorkloadMount
from mountgate.commands.replay.life import Life
from mountgate.commands.replay.outlines import Outlines
from mountgate.commands.replay.recorder import Recorder
from mountgate.commands.replay.standins import StandIn
from mountgate.commands.replay.workload import WorkloadReplay
from mountgate.errors import Crash, SetupError, Timeout, Unsupported, Violation
from mountgate.harness import Node
from mountgate.kube.manifest import validate
from mountgate.kube.manifest.inventory import CLAIM, Inventory
from mountgate.kube.manifest.located import Location, Unusable
from mountgate.kube.manifest.published import MODELLED
from mountgate.kube.manifest.workloads import PassedOver, Workload
from mountgate.node.kernel import probes
from mountgate.options import Options, option, repeatable, switch
from mountgate.text import first_of, printable
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject
from mountgate.verdict.reports.progress import ProgressLine

_MOST_MISSING_IMAGES = 1000
_MOST_FAILURES = 3
"""After so many workloads in a row, it is the node that does not work."""


def _kind(text: str) -> str:
    if text not in KINDS:
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(KINDS)}, got {text!r}")
    return text


@dataclass(frozen=True)
class Rules(Options):
    values: tuple[str, ...] = repeatable("FILE", "values for each Helm chart", options.not_empty)
    images: tuple[str, ...] = repeatable(
        "PATH",
        "an OCI layout or a `docker save` archive, to judge containers with their real images",
        options.not_empty,
    )
    fail_on_warning: bool = switch("exit 1 for warnings too")
    ignore: tuple[str, ...] = repeatable(
        "KIND", "accept every finding of this kind, such as stale-subpath", _kind
    )
    baseline: str | None = option("FILE", "accept the findings that this file lists")
    update_baseline: bool = switch("record this run's findings in the --baseline file")
    complete: bool = switch(
        "nothing is created elsewhere: fail if a Secret, ConfigMap or PVC is not in the input"
    )
    allow_empty: bool = switch("exit 0 if there is no workload")
    cycles: int = option(
        "N",
        "how often the kubelet syncs each pod before its volumes are updated (default: 3)",
        options.count,
        3,
    )


class Replayer(contextlib.ExitStack):
    def __init__(
        self, rules: Rules, recorder: Recorder, pool: Pool, subject: Subject, is_known: bool
    ) -> None:
        """`is_known` says that the node is the default model, which is not itself under test."""
        super().__init__()
        self._rules, self._recorder, self._pool, self._subject = rules, recorder, pool, subject
        self._node = self.enter_context(contextlib.ExitStack())
        self._outlines = Outlines()
        self._machine: Machine | None = None
        self._has_ids, self._is_known = False, is_known
        self._failures = 0
        self._missing_images: dict[str, None] = {}

    def run(self, inputs: Inputs, progress: ProgressLine) -> None:
        library = self.enter_context(Library(self._rules.images, progress.show))
        report, inventory = self._recorder.report, self.enter_context(Inventory(inputs.origins))
        for left in inventory.add(inputs.read(progress)):
            if isinstance(left, PassedOver):
                self._recorder.note("passed-over", left.place, left.title, left.reason)
            else:
                self._recorder.note("unusable", left.place, "", left.cause)
        report.passed_over, is_whole = inventory.others, not report.errors
        if self._rules.images:
            self._unpack(inventory, library)
        total = inventory.count()
        for done, workload in enumerate(inventory.workloads()):
            progress.show("workloads", done, total)
            if self._failures >= _MOST_FAILURES:
                words = "It was not replayed, because the test node keeps failing."
                self._recorder.note("not-judged", workload.spec.place, workload.title, words)
            else:
                self._replay(workload, inventory, library)
        for title, place in inventory.merged:
            self._recorder.add(title, None, [], [references.merged(place)])
        # A document that could not be read may be the one that uses a claim.
        for claim in inventory.unused_claims() if total and is_whole else ():
            title, fault = f"{CLAIM}/{claim.name}", claims.unmounted(claim)
            self._recorder.add(title, claim.namespace, [claim.annotations], [fault])
        report.missing_images = [*self._missing_images]

    def _unpack(self, inventory: Inventory, library: Library) -> None:
        sandboxes = self._pool.sandboxes(self._subject)
        self._outlines.gather(inventory.workloads(), library, sandboxes)
        self._subject = replace(self._subject, images=self._outlines.by_name)
        for path, names in library.unused().items():
            has = f"It has {first_of(names)}" if names else "Its images have no names"
            words = f"{has}, which no container names. Save it under the name in the manifest."
            self._recorder.note("passed-over", Location(printable(path), 1), "", words)

    def _start(self, mounts: list[WorkloadMount]) -> Life:
        if self._machine is None:
            machine = self._node.enter_context(self._pool.live_machine(self._subject, shared=False))
            self._machine, self._has_ids = machine, machine.sandbox.call(probes.has_other_ids)
        node = Node(self._machine)
        stand_in = StandIn(mounts, node.scratch, self._has_ids, self._outlines.names)
        life = Life(node, stand_in, self._is_known)
        life.run(self._rules.cycles)
        return life

    def _note_unjudged(self, workload: Workload, library: Library) -> None:
        for name, place in validate.newer_fields(workload.spec):
            words = f"`{name}` was not judged, since it is newer than Kubernetes {MODELLED}."
            self._recorder.note("passed-over", place, workload.title, words)
        for container in validate.containers_of(workload.spec):
            name = str(container.get("image", ""))[:255]
            is_missing = name and container.get("volumeMounts") and not library.has(name)
            if is_missing and len(self._missing_images) < _MOST_MISSING_IMAGES:
                self._missing_images[name] = None

    def _replay(self, workload: Workload, inventory: Inventory, library: Library) -> None:
        recorder, place, title = self._recorder, workload.spec.place, workload.title
        replay = WorkloadReplay(self._start, self._rules.complete)
        self._note_unjudged(workload, library)
        try:
            replay.run(workload, inventory, library.find)
        except Unusable as refusal:
            recorder.note("unusable", refusal.place, title, refusal.cause)
        except (Crash, SetupError, Timeout, Unsupported, Violation) as failure:
            if self._machine is None:
                raise
            words = f"It could not be replayed. {failure}\n{self._machine.output()}"
            recorder.note("not-judged", place, title, words.rstrip())
            self._node.close()
            self._machine, self._failures = None, self._failures + 1
        else:
            recorder.report.workloads, self._failures = recorder.report.workloads + 1, 0
            if "volumes" in workload.spec or workload.claims:
                recorder.note_replayed(title, place)
        for where, words in replay.notices:
            recorder.note("stand-in", where, title, words)
        annotations = [workload.annotations, workload.metadata.peek("annotations")]
        recorder.add(title, workload.namespace, annotations, replay.faults)
