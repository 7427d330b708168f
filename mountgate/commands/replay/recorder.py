"""Fill a report: make findings of faults, and point each at the file that its user can edit."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from mountgate.commands.replay import acceptance
from mountgate.commands.replay.acceptance import Acceptance
from mountgate.commands.replay.findings import (
    Notice,
    NoticeKind,
    ReplayFinding,
    ReplayReport,
    WorkloadFault,
)
from mountgate.kube.manifest.located import Fields, Location
from mountgate.text import printable

Trace = Callable[[Location], tuple[Location, str]]

_MOST_LISTED = 10_000
_MOST_OTHERS = 20


def _distinct(faults: Iterable[WorkloadFault]) -> list[WorkloadFault]:
    """A fault may show in several tries, and a certain one stands for a doubtful one."""
    found: dict[object, WorkloadFault] = {}
    for fault in sorted(faults, key=lambda fault: fault.severity):
        found.setdefault((fault.kind, fault.container, fault.path, fault.about), fault)
    return sorted(found.values(), key=lambda fault: (fault.place.line, fault.container))


class Recorder:
    def __init__(self, implementation: str, accepting: Acceptance, trace: Trace) -> None:
        self.report = ReplayReport(
            format=1,
            implementation=printable(implementation),
            kernel=os.uname().release,
            workloads=0,
            findings=[],
            notices=[],
        )
        self.replayed: dict[tuple[str, Location], None] = {}
        """The workloads that have volumes."""
        self._accepting, self._trace = accepting, trace
        self._first_in: dict[object, str] = {}

    def _is_news(self, what: object, place: Location) -> bool:
        """What several renderings of one source have in common is told once."""
        return self._first_in.setdefault(what, place.file) == place.file

    def note(self, kind: NoticeKind, place: Location, title: str, message: str) -> None:
        listed = self.report.notices if kind in ("stand-in", "passed-over") else self.report.errors
        if len(listed) >= _MOST_LISTED:
            self.report.unlisted += 1
            return
        source, remark = self._trace(place)
        if self._is_news((source, title, message), place):
            words = message if kind == "stand-in" else f"{message} {remark}".rstrip()
            listed.append(Notice(source.file, source.line, title, words, source.template, kind))

    def note_replayed(self, title: str, place: Location) -> None:
        self.replayed[title, self._trace(place)[0]] = None

    def add(
        self,
        title: str,
        namespace: str | None,
        annotations: Sequence[Fields],
        faults: Iterable[WorkloadFault],
    ) -> None:
        """Take the faults of one workload or claim, whose `annotations` may accept some."""
        ignored, error = acceptance.annotated(annotations)
        if error:
            self.note("unusable", error.place, title, error.cause)
        sorted_out: dict[bool, list[WorkloadFault]] = {True: [], False: []}
        for fault in _distinct(faults):
            sorted_out[self._accepting.accepts(title, namespace, ignored, fault)].append(fault)
        self.report.findings += self._findings(title, sorted_out[False])
        self.report.accepted += self._findings(title, sorted_out[True])

    def _findings(self, title: str, faults: Iterable[WorkloadFault]) -> Iterator[ReplayFinding]:
        causes: dict[object, list[WorkloadFault]] = {}
        for fault in faults:
            causes.setdefault((fault.kind, fault.advice, fault.cause), []).append(fault)
        for first, *others in causes.values():
            source, remark = self._trace(first.place)
            if self._is_news((source, title, first._replace(place=source)), first.place):
                yield ReplayFinding(
                    kind=first.kind,
                    severity=first.severity,
                    **source._asdict(),
                    workload=title,
                    container=first.container,
                    path=first.path,
                    message=" ".join(filter(None, (first.message, first.advice.doubt, remark))),
                    report=first.advice.report,
                    suggestion=first.advice.suggestion,
                    count=1 + len(others),
                    others=[each.about or each.path for each in others[:_MOST_OTHERS]],
                )
