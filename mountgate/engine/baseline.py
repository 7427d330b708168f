"""Failures that are known, and so do not reject. An entry excuses nothing worse than it records."""

import os
from collections.abc import Iterable
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from mountgate import storage
from mountgate.engine.results import Result
from mountgate.errors import Harm

FORMAT = 2

Cause = Literal["assertion", "crash", "timeout", "unsupported", "unrecorded"]


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    """How a scenario fails. An `unrecorded` cause comes from format 1, and excuses any failure."""

    reason: str
    cause: Cause = "assertion"
    harm: list[Harm] = []

    @classmethod
    def of(cls, failure: Result, reason: str) -> Self:
        return cls(reason, failure.cause or "unsupported", failure.harm)

    def excess(self, failure: Result) -> str | None:
        """Name what is worse about a failure than this entry, if anything is."""
        if self.cause == "unrecorded":
            return None
        worse: list[str] = [harm for harm in failure.harm if harm not in self.harm]
        # These end a scenario before its assertions, so they could hide anything.
        if (cause := failure.cause or "unsupported") not in ("assertion", self.cause):
            worse.append(cause)
        return ", ".join(worse) or None


class _Format1(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    failures: dict[str, str]


class Baseline(msgspec.Struct, forbid_unknown_fields=True):
    """Entries by scenario id."""

    format: Literal[2]
    failures: dict[str, Entry]

    @classmethod
    def load(cls, path: str | None, *, may_be_new: bool = False) -> "Baseline":
        if path is None or (may_be_new and not os.path.lexists(path)):
            return cls(2, {})
        content = storage.load(path, "baseline")
        if not isinstance(content, dict) or content.get("format") != 1:
            return storage.convert(content, cls, path, "baseline", newest=FORMAT)
        old = storage.convert(content, _Format1, path, "baseline").failures
        return cls(2, {id: Entry(reason, "unrecorded") for id, reason in old.items()})

    def applied(self, result: Result) -> Result:
        """Return the result with the outcome that it has under this baseline."""
        if (entry := self.failures.get(result.id)) is None:
            return result
        if result.outcome == "passed":
            message = "It passes now, so remove it from the baseline (--update-baseline does)."
            return replace(result, outcome="unexpected-pass", message=message)
        if not result.is_failure:
            return result
        if excess := entry.excess(result):
            remark = f"The baseline lists this scenario, but not with {excess}."
            return replace(result, message=f"{result.message} {remark}")
        return replace(result, outcome="expected-failure")

    def updated(self, results: Iterable[Result]) -> "Baseline":
        """Record these passes and failures. A reason is never rewritten."""
        failures = dict(self.failures)
        for result in results:
            if result.is_failure:
                known = failures.get(result.id)
                failures[result.id] = Entry.of(result, known.reason if known else result.message)
            elif result.outcome == "passed":
                failures.pop(result.id, None)
        return Baseline(2, dict(sorted(failures.items())))

    def unrecorded_harm(self, results: Iterable[Result]) -> list[str]:
        """Return the ids whose harm is excused only because their entry is from format 1."""
        return [
            result.id
            for result in results
            if result.harm and (entry := self.failures.get(result.id))
            if entry.cause == "unrecorded"
        ]
