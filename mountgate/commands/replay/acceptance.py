"""Set aside the faults that a team has accepted: by kind, by annotation, or in a baseline."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import ClassVar, Literal, Self

import msgspec

from mountgate.commands.replay.findings import Severity, WorkloadFault
from mountgate.commands.replay.kinds import KINDS
from mountgate.kube.manifest.located import Fields, Unusable
from mountgate.verdict.baseline_file import BaselineFile

ANNOTATION = "mountgate/ignore"

Identity = tuple[str, ...]


class KnownFault(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One accepted fault. It has no file and no line, so that it outlasts a move."""

    namespace: str = ""
    workload: str
    container: str
    kind: str
    path: str
    about: str = ""
    severity: Severity
    reason: str = ""
    """Yours to fill in. It is kept."""

    @property
    def identity(self) -> Identity:
        return self.namespace, self.workload, self.container, self.kind, self.path, self.about


class ReplayBaseline(BaselineFile[Identity, KnownFault]):
    """The findings that are accepted."""

    noun: ClassVar[str] = "replay baseline"

    format: Literal[1]
    findings: list[KnownFault]

    @classmethod
    def of(cls, entries: Mapping[Identity, KnownFault]) -> Self:
        return cls(1, [entries[identity] for identity in sorted(entries)])

    def entries(self) -> Mapping[Identity, KnownFault]:
        return {entry.identity: entry for entry in self.findings}


def annotated(annotations: Iterable[Fields]) -> tuple[set[str], Unusable | None]:
    """Return the kinds that an object accepts, and the error if one of them is unknown."""
    kinds, error = set[str](), None
    for holder in annotations:
        named = {*re.findall(r"[^\s,]+", str(holder.get(ANNOTATION, "")))}
        kinds |= named
        if unknown := named - KINDS.keys():
            cause = f"{min(unknown)!r:.80} is no kind of finding. Choose from {', '.join(KINDS)}."
            error = holder.at(ANNOTATION).refusal(cause)
    return kinds, error


class Acceptance:
    def __init__(self, ignored: Collection[str], baseline: str | None, accepts_all: bool) -> None:
        self._ignored, self._accepts_all = ignored, accepts_all
        self._baseline = ReplayBaseline.load(baseline, to_update=accepts_all)
        self._listed = self._baseline.entries()
        self._met: dict[Identity, KnownFault] = {}

    @property
    def outdated(self) -> int:
        return 0 if self._accepts_all else len(self._baseline.stale(self._met))

    def accepts(
        self, title: str, namespace: str | None, kinds: Collection[str], fault: WorkloadFault
    ) -> bool:
        """`kinds` are those of its annotation. An entry for a warning does not excuse a break."""
        if fault.kind in self._ignored or fault.kind in kinds:
            return True
        entry = KnownFault(
            namespace=namespace or "",
            workload=title,
            container=fault.container,
            kind=fault.kind,
            path=fault.path,
            about=fault.about,
            severity=fault.severity,
        )
        if entry.identity not in self._met or fault.severity == "break":
            self._met[entry.identity] = entry
        listed = self._listed.get(entry.identity)
        return self._accepts_all or bool(listed and listed.severity in ("break", fault.severity))

    def updated_baseline(self) -> ReplayBaseline:
        return self._baseline.updated(self._met, gone=self._listed)
