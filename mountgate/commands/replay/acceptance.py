"""Set aside the faults that a team has accepted: by kind, by annotation, or in a baseline."""

import os
import re
from collections.abc import Collection, Iterable
from typing import Literal

import msgspec

from mountgate import storage
from mountgate.commands.replay.findings import KINDS, Fault, Severity
from mountgate.kube.manifest.located import Unusable
from mountgate.kube.manifest.workloads import Workload

ANNOTATION = "mountgate/ignore"

_WHAT = "replay baseline"


class Entry(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True, order=True):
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


class ReplayBaseline(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    findings: list[Entry]


def _identity(entry: Entry) -> Entry:
    return msgspec.structs.replace(entry, severity="break", reason="")


def annotated(workload: Workload) -> tuple[set[str], Unusable | None]:
    """Return the kinds that a workload accepts, and the error if one of them is unknown."""
    kinds, error = set[str](), None
    for holder in (workload.annotations, workload.metadata.peek("annotations")):
        named = {*re.findall(r"[^\s,]+", str(holder.get(ANNOTATION, "")))}
        kinds |= named
        for unknown in sorted(named - KINDS.keys())[:1]:
            cause = f"{unknown!r:.80} is no kind of finding. Choose from {', '.join(KINDS)}."
            error = holder.at(ANNOTATION).refusal(cause)
    return kinds, error


class Acceptance:
    def __init__(self, ignored: Collection[str], baseline: str | None, accepts_all: bool) -> None:
        self._ignored, self._path, self._accepts_all = {*ignored}, baseline, accepts_all
        self._listed: dict[Entry, Entry] = {}
        self._met: dict[Entry, Entry] = {}
        if baseline and (os.path.exists(baseline) or not accepts_all):
            stored = storage.convert(storage.load(baseline, _WHAT), ReplayBaseline, baseline, _WHAT)
            self._listed = {_identity(entry): entry for entry in stored.findings}

    @property
    def outdated(self) -> int:
        return 0 if self._accepts_all else len(self._listed.keys() - self._met.keys())

    def accepted(self, workload: Workload, faults: Iterable[Fault]) -> set[Fault]:
        kinds = self._ignored | annotated(workload)[0]
        return {
            fault for fault in faults if fault.kind in kinds or self._is_listed(workload, fault)
        }

    def _is_listed(self, workload: Workload, fault: Fault) -> bool:
        """An entry for a warning does not excuse a break."""
        entry = Entry(
            namespace=workload.namespace or "",
            workload=workload.title,
            container=fault.container,
            kind=fault.kind,
            path=fault.path,
            about=fault.about,
            severity=fault.severity,
        )
        listed = self._listed.get(identity := _identity(entry))
        if identity not in self._met or fault.severity == "break":
            self._met[identity] = msgspec.structs.replace(
                entry, reason=listed.reason if listed else ""
            )
        return self._accepts_all or bool(listed and listed.severity in ("break", fault.severity))

    def save(self) -> None:
        if self._path:
            storage.save(self._path, storage.as_json(ReplayBaseline(1, sorted(self._met.values()))))
