"""Carry out `mountgate replay`: read the input, replay each workload, and fill the report."""

import argparse
import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mountgate import options
from mountgate.commands.replay import inputs
from mountgate.commands.replay.acceptance import Acceptance, annotated
from mountgate.commands.replay.findings import (
    KINDS,
    Notice,
    NoticeKind,
    ReplayFinding,
    ReplayReport,
    WorkloadFault,
)
from mountgate.commands.replay.layout import WorkloadMount
from mountgate.commands.replay.life import Life
from mountgate.commands.replay.standins import StandIn
from mountgate.commands.replay.workload import WorkloadReplay
from mountgate.errors import Crash, SetupError, Timeout, Unsupported, Violation
from mountgate.harness import Node
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Location, Unusable
from mountgate.kube.manifest.workloads import PATCH, PassedOver, Workload
from mountgate.node.kernel import probes
from mountgate.options import Options, option, repeatable, switch
from mountgate.text import printable
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject
from mountgate.verdict.reports.progress import ProgressLine

_MOST_LISTED = 10_000
_MOST_OTHERS = 20
_MOST_FAILURES = 3
"""After so many workloads in a row, it is the node that does not work."""


def _kind(text: str) -> str:
    if text not in KINDS:
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(KINDS)}, got {text!r}")
    return text


@dataclass(frozen=True)
class Rules(Options):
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


def _findings(workload: Workload, faults: Iterable[WorkloadFault]) -> Iterator[ReplayFinding]:
    causes: dict[object, list[WorkloadFault]] = {}
    for fault in faults:
        causes.setdefault((fault.kind, fault.advice, fault.cause), []).append(fault)
    for first, *others in causes.values():
        yield ReplayFinding(
            kind=first.kind,
            severity=first.severity,
            **first.place._asdict(),
            workload=workload.title,
            container=first.container,
            path=first.path,
            message=f"{first.message} {first.advice.doubt}".rstrip(),
            report=first.advice.report,
            suggestion=first.advice.suggestion,
            count=1 + len(others),
            others=[each.about or each.path for each in others[:_MOST_OTHERS]],
        )


def _distinct(faults: Iterable[WorkloadFault]) -> list[WorkloadFault]:
    """A fault may show in several tries, and a certain one stands for a doubtful one."""
    found: dict[object, WorkloadFault] = {}
    for fault in sorted(faults, key=lambda fault: fault.severity):
        found.setdefault((fault.kind, fault.container, fault.path, fault.about), fault)
    return sorted(found.values(), key=lambda fault: (fault.place.line, fault.container))


class Replayer(contextlib.ExitStack):
    def __init__(
        self, rules: Rules, acceptance: Acceptance, pool: Pool, subject: Subject, is_known: bool
    ) -> None:
        """`is_known` says that the node is the default model, which is not itself under test."""
        super().__init__()
        self.acceptance = acceptance
        self.report = ReplayReport(
            format=1,
            implementation=printable(subject.title),
            kernel=os.uname().release,
            workloads=0,
            findings=[],
            notices=[],
        )
        self.replayed: list[tuple[str, Location]] = []
        """The workloads that have mounts."""
        self._rules, self._pool, self._subject = rules, pool, subject
        self._inventory = self.enter_context(Inventory())
        self._node = self.enter_context(contextlib.ExitStack())
        self._machine: Machine | None = None
        self._has_ids, self._is_known = False, is_known
        self._failures = 0

    def _note(self, kind: NoticeKind, place: Location, title: str, message: str) -> None:
        listed = self.report.notices if kind in ("stand-in", "passed-over") else self.report.errors
        notice = Notice(place.file, place.line, title, message, place.template, kind)
        if len(listed) < _MOST_LISTED:
            listed.append(notice)
        else:
            self.report.unlisted += 1

    def read(self, files: Sequence[str]) -> None:
        report = self.report
        for left in self._inventory.add(inputs.read(files)):
            if isinstance(left, PassedOver):
                self._note("passed-over", left.place, left.title, left.reason)
            else:
                self._note("unusable", left.place, "", left.cause)
        report.passed_over = self._inventory.others
        errors, report.errors = report.errors, []
        for error in errors:
            if self._inventory.is_patch(error.file):
                self._note("passed-over", Location(error.file, error.line), "", PATCH)
            else:
                report.errors.append(error)

    def run(self, progress: ProgressLine) -> None:
        total = self._inventory.count()
        for done, workload in enumerate(self._inventory.workloads()):
            progress.show("workloads", done, total)
            if self._inventory.is_patch((place := workload.spec.place).file):
                self._note("passed-over", place, workload.title, PATCH)
            elif self._failures >= _MOST_FAILURES:
                words = "It was not replayed, because the test node keeps failing."
                self._note("not-judged", place, workload.title, words)
            else:
                self._replay(workload)
        self.report.outdated = self.acceptance.outdated

    def _start(self, mounts: list[WorkloadMount]) -> Life:
        if self._machine is None:
            machine = self._node.enter_context(self._pool.live_machine(self._subject, shared=False))
            self._machine, self._has_ids = machine, machine.sandbox.call(probes.has_other_ids)
        node = Node(self._machine)
        life = Life(node, StandIn(mounts, node.scratch, self._has_ids), self._is_known)
        life.run(self._rules.cycles)
        return life

    def _replay(self, workload: Workload) -> None:
        report, place, title = self.report, workload.spec.place, workload.title
        replay = WorkloadReplay(self._start, self._rules.complete)
        ignored, error = annotated(workload)
        if error:
            self._note("unusable", error.place, title, error.cause)
        try:
            replay.run(workload, self._inventory)
        except Unusable as refusal:
            self._note("unusable", refusal.place, title, refusal.cause)
        except (Crash, SetupError, Timeout, Unsupported, Violation) as failure:
            if self._machine is None:
                raise
            words = f"It could not be replayed. {failure}\n{self._machine.output()}"
            self._note("not-judged", place, title, words.rstrip())
            self._node.close()
            self._machine, self._failures = None, self._failures + 1
        else:
            report.workloads, self._failures = report.workloads + 1, 0
            if "volumes" in workload.spec or workload.claims:
                self.replayed.append((title, place))
        for where, words in replay.notices:
            self._note("stand-in", where, title, words)
        faults = _distinct(replay.faults)
        accepted = {each for each in faults if self.acceptance.accepts(workload, ignored, each)}
        report.findings += _findings(workload, (each for each in faults if each not in accepted))
        report.accepted += _findings(workload, (each for each in faults if each in accepted))
