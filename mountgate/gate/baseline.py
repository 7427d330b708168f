"""Failures that are known, and so do not reject."""

import os
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec.structs import replace

from mountgate.gate import storage
from mountgate.gate.results import Result


class Baseline(msgspec.Struct, forbid_unknown_fields=True):
    """Reasons by scenario id."""

    format: Literal[1]
    failures: dict[str, str]

    @classmethod
    def load(cls, path: str | None, *, may_be_new: bool = False) -> "Baseline":
        if path is None or (may_be_new and not os.path.lexists(path)):
            return cls(1, {})
        return storage.load(path, cls, "baseline")

    def applied(self, result: Result) -> Result:
        if result.id in self.failures and result.is_failure:
            return replace(result, outcome="expected-failure")
        if result.id in self.failures and result.outcome == "passed":
            message = "It passes now, so remove it from the baseline (--update-baseline does)."
            return replace(result, outcome="unexpected-pass", message=message)
        return result

    def updated(self, results: Iterable[Result]) -> "Baseline":
        """Only a pass or a failure changes an entry, and a reason is never rewritten."""
        failures = dict(self.failures)
        for result in results:
            if result.is_failure:
                failures.setdefault(result.id, result.message)
            elif result.outcome == "passed":
                failures.pop(result.id, None)
        return Baseline(1, dict(sorted(failures.items())))
