"""The report of a search, as --json stores it. schemas/explore-report.json is generated from it."""

from typing import Literal

import msgspec

from mountgate.errors import Harm

Ending = Literal["time-limit", "examples", "exhausted", "interrupted"]


class Effort(msgspec.Struct):
    """How much one search has tried. An example that could not be judged has a reason instead."""

    profile: str
    example: str
    judged: int = 0
    not_judged: dict[str, int] = {}
    broken: str = ""
    """Why it ended early, if the subject could not be set up."""


class Finding(msgspec.Struct, kw_only=True):
    """One distinct failure. `id` is the catalogue's if it `is_catalogued`, else its own scenario's.

    `cause` is what its smallest case still has, and `steps` are that case, as lines of a scenario.
    """

    id: str
    profile: str
    is_catalogued: bool = False
    is_expected: bool = False
    """The baseline lists it."""
    is_shrunk: bool = False
    recurs: bool = True
    cause: list[str]
    message: str
    harm: list[Harm] = []
    steps: list[str] = []
    manifests: dict[str, str] = {}
    seconds: float = 0.0
    """Into the search, when it was first seen."""
    saved: str = ""
    repeat: str = ""


class ExploreReport(msgspec.Struct, kw_only=True):
    format: Literal[1] = 1
    implementation: str
    seed: int
    kernel: str
    mountgate: str
    ending: Ending = "exhausted"
    seconds: float = 0.0
    efforts: list[Effort] = []
    findings: list[Finding] = []

    @property
    def exit_status(self) -> int:
        if self.ending == "interrupted":
            return 130
        if any(not finding.is_expected for finding in self.findings):
            return 1
        is_open = any(effort.broken for effort in self.efforts)
        return 3 if is_open or not any(effort.judged for effort in self.efforts) else 0
