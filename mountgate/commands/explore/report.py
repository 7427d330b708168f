"""The report of a search, as --json stores it. schemas/explore-report.json is generated from it."""

from typing import Literal

import msgspec

from mountgate.errors import Harm
from mountgate.verdict.results import Verdict
from mountgate.verdict.ruling import EXIT_CODES

Ending = Literal["time-limit", "examples", "exhausted", "interrupted"]


class Effort(msgspec.Struct):
    """How much one search has tried. An example that could not be judged has a reason instead.

    Of those, `skipped` lacked something that the user can supply, and `errors` went wrong.
    """

    profile: str
    example: str
    judged: int = 0
    not_judged: dict[str, int] = {}
    skipped: int = 0
    errors: int = 0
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
    unseen: str = ""
    """Why harm could not be looked for afterwards, if it could not."""
    steps: list[str] = []
    manifests: dict[str, str] = {}
    seconds: float = 0.0
    """Into the search, when it was first seen."""
    saved: str = ""
    repeat: str = ""
    culprit: list[str] = []
    """The system call that did the harm, and its process."""
    reproducer: str = ""
    """The file that --reproducers has saved."""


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
    allow_skips: bool = False
    narrowed: list[str] = []
    """A sentence for each thing that the search left out or excused."""
    warnings: list[str] = []

    @property
    def has_skips(self) -> bool:
        """Whether harm could have gone unseen, in a way that --allow-skips accepts."""
        is_blind = any(finding.unseen for finding in self.findings)
        return is_blind or any(effort.skipped for effort in self.efforts)

    @property
    def verdict(self) -> Verdict:
        if any(not finding.is_expected for finding in self.findings):
            return "rejected"
        is_open = any(effort.broken or effort.errors for effort in self.efforts)
        is_open |= self.has_skips and not self.allow_skips
        is_open |= not any(effort.judged for effort in self.efforts)
        return "inconclusive" if is_open else "accepted"

    @property
    def exit_status(self) -> int:
        return 130 if self.ending == "interrupted" else EXIT_CODES[self.verdict]
