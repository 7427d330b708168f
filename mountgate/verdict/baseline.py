"""Scenarios that are known to fail, and so do not reject. An entry excuses nothing worse."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

import msgspec
from msgspec.structs import replace

from mountgate import storage
from mountgate.errors import Harm
from mountgate.locations import SUITE
from mountgate.verdict.baseline_file import BaselineFile
from mountgate.verdict.results import Result

Cause = Literal["assertion", "crash", "timeout", "unsupported", "unrecorded"]


class KnownFailure(msgspec.Struct, forbid_unknown_fields=True):
    """How a scenario fails. An `unrecorded` cause comes from format 1, and stands for any."""

    reason: str = ""
    cause: Cause = "assertion"
    harm: list[Harm] = []

    @classmethod
    def of(cls, failure: Result) -> Self:
        return cls(failure.message, failure.cause or "unsupported", failure.harm)

    def excess(self, failure: "KnownFailure") -> list[str]:
        """Name what is worse about a failure than this entry."""
        worse: list[str] = [harm for harm in failure.harm if harm not in self.harm]
        # These end a scenario before its assertions, so they could hide anything.
        if failure.cause not in ("assertion", self.cause) and self.cause != "unrecorded":
            worse.append(failure.cause)
        return worse


class _Format1(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    failures: dict[str, str]


class Baseline(BaselineFile[str, KnownFailure]):
    """Entries by scenario id."""

    noun: ClassVar[str] = "baseline"

    format: Literal[2]
    failures: dict[str, KnownFailure]

    @classmethod
    def of(cls, entries: Mapping[str, KnownFailure]) -> Self:
        return cls(2, dict(sorted(entries.items())))

    def entries(self) -> Mapping[str, KnownFailure]:
        return self.failures

    @classmethod
    def decoded(cls, content: object, path: str) -> Self:
        if not isinstance(content, dict) or content.get("format") != 1:
            return storage.convert(content, cls, path, cls.noun, newest=2)
        old = storage.convert(content, _Format1, path, cls.noun).failures
        return cls.of({id: KnownFailure(reason, "unrecorded") for id, reason in old.items()})

    @classmethod
    def shipped(cls) -> Mapping[str, str]:
        return {path.stem: str(path) for path in (SUITE / "baselines").glob("*.json")}

    def applied(self, result: Result) -> Result:
        """Return the result with the outcome that it has under this baseline."""
        if (entry := self.failures.get(result.id)) is None:
            return result
        if result.outcome == "passed":
            message = "The baseline lists it as failing, but it passed."
            return replace(result, outcome="unexpected-pass", message=message)
        if not result.is_failure:
            return result
        if excess := entry.excess(KnownFailure.of(result)):
            remark = f"The baseline lists this scenario, but not with {', '.join(excess)}."
            if entry.cause == "unrecorded":
                remark += (
                    " Its entry is in format 1, which does not say how a scenario fails:"
                    " --update-baseline adds that."
                )
            return replace(result, message=f"{result.message} {remark}")
        return replace(result, outcome="expected-failure")

    def recording(self, results: list[Result]) -> Self:
        """Return it with these failures, and without these passes."""
        failed = {result.id: KnownFailure.of(result) for result in results if result.is_failure}
        return self.updated(failed, {result.id for result in results if result.outcome == "passed"})
