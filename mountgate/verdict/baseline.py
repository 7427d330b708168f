"""Failures that are known, and so do not reject. An entry excuses nothing worse than it records."""

import os
from collections.abc import Iterable
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from mountgate import storage
from mountgate.errors import Harm, UsageError
from mountgate.locations import SUITE
from mountgate.verdict.results import Result

FORMAT = 2
_SHIPPED = SUITE / "baselines"

Cause = Literal["assertion", "crash", "timeout", "unsupported", "unrecorded"]


def shipped(name: str) -> str | None:
    """Return the file of a baseline that comes with mountgate, unless a file has that name."""
    is_known = name in (path.stem for path in _SHIPPED.glob("*.json"))
    return str(_SHIPPED / f"{name}.json") if is_known and not os.path.isfile(name) else None


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    """How a scenario fails. An `unrecorded` cause comes from format 1, and stands for any."""

    reason: str = ""
    cause: Cause = "assertion"
    harm: list[Harm] = []

    @classmethod
    def of(cls, failure: Result, reason: str) -> Self:
        return cls(reason, failure.cause or "unsupported", failure.harm)

    def excess(self, failure: Result) -> str | None:
        """Name what is worse about a failure than this entry, if anything is."""
        worse: list[str] = [harm for harm in failure.harm if harm not in self.harm]
        # These end a scenario before its assertions, so they could hide anything.
        cause = failure.cause or "unsupported"
        if cause not in ("assertion", self.cause) and self.cause != "unrecorded":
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
        if path and may_be_new and (file := shipped(path)):
            raise UsageError(
                f"The baseline {path} comes with mountgate. To update it, copy {file} and name "
                "the copy."
            )
        if path is None or (may_be_new and not os.path.lexists(path)):
            return cls(2, {})
        if not (os.path.lexists(path) or shipped(path) or "/" in path or path.endswith(".json")):
            names = ", ".join(sorted(each.stem for each in _SHIPPED.glob("*.json")))
            raise UsageError(
                f"No file is named {path}. These baselines come with mountgate: {names}."
            )
        content = storage.load(shipped(path) or path, "baseline")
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
            if entry.cause == "unrecorded":
                remark += (
                    " Its entry is from format 1, which records no harm: --update-baseline does."
                )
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
