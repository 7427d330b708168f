"""The report of a run, as --json stores it. schemas/report.json is generated from this."""

from typing import Literal

import msgspec

from mountgate.errors import Cause, Harm

Outcome = Literal[
    "passed", "failed", "unsupported", "skipped", "error", "expected-failure", "unexpected-pass"
]
Verdict = Literal["accepted", "rejected", "inconclusive"]
Level = Literal["core", "strict"]
Method = Literal["stepping", "racing", "before-and-after"]

CONTROL = "control/idle-tmpfs-is-cleaned"


class Result(msgspec.Struct, kw_only=True):
    """One scenario. In `mounts` and `files`, - marks what is lacking and + what is surplus.

    `hazards` is the smallest cause of a failure. `traits` has the plainer hazards that those are a
    form of, or the hazards that a scenario has built by hand. `harm_decides` marks harm that
    rejects at every level: all but what a plain `umount` does to a shared bind. `unseen` says why
    harm could not be looked for. The implementation may lack a feature, and the run a facility;
    `remedy` says how the user can supply the latter. `deleted` is what a teardown has deleted
    outside its own places. `method` is how updates were watched. `culprit` names the system call
    that did the harm, and its process. `reproducer` is the file that --reproducers has saved.
    `rows` are lines of /proc/self/mountinfo.
    """

    id: str
    profile: str
    level: Level
    outcome: Outcome
    cause: Cause | None = None
    effect: Literal["rejects", "leaves-open"] | None = None
    harm: list[Harm] = []
    harm_decides: bool = False
    hazards: list[str] = []
    traits: list[str] = []
    seconds: float = 0.0
    message: str = ""
    claim: str = ""
    report: str = ""
    cycle: int | None = None
    cycles: int | None = None
    mounts: list[str] = []
    rows: list[str] = []
    files: list[str] = []
    culprit: list[str] = []
    output: str = ""
    repeat: str = ""
    look: str = ""
    reproducer: str = ""
    data_loss: bool = False
    data_safety: bool = False
    emulated: bool = False
    method: Method | None = None
    missing_feature: str | None = None
    missing_facility: str | None = None
    remedy: str = ""
    unseen: str = ""
    deleted: list[str] = []
    flaw: str | None = None

    @property
    def expected(self) -> str:
        """Its claim. A row's goes on to list all of its hazards, and not only those that matter."""
        rule, stop, _ = self.claim.partition(". ") if self.hazards else (self.claim, "", "")
        return rule + stop.strip()

    @property
    def is_failure(self) -> bool:
        """Whether it failed, or lacks anything but an optional feature."""
        return self.outcome == "failed" or (
            self.outcome == "unsupported" and not self.missing_feature
        )

    @property
    def applies(self) -> bool:
        """Whether the implementation has the features for it, and the run the facilities."""
        return not (self.missing_feature or self.missing_facility)

    def or_worse(self, other: "Result") -> "Result":
        """Return the worse of two results of one scenario, so that a rerun never hides one."""

        def gravity(result: Result) -> tuple[int, ...]:
            ending = result.is_failure, result.outcome == "error", result.outcome != "passed"
            return result.harm_decides, len(result.harm), *ending

        return max(self, other, key=gravity)


class Report(msgspec.Struct, kw_only=True):
    """One run. `narrowed` has a sentence for each thing that it left out or excused.

    `advice` says what would help if the simplest case has failed, and `notes` then has its output.
    With `has_real_nfs`, NFS mounts were the kernel's own, and not stand-ins.
    """

    format: Literal[1]
    verdict: Verdict
    reason: str = ""
    implementation: str
    profiles: list[str] = []
    kernel: str
    has_real_nfs: bool = False
    level: Level = "core"
    cycles: int | None = None
    subset: str | None = None
    narrowed: list[str] = []
    allow_skips: bool = False
    baseline: str | None = None
    advice: str = ""
    notes: list[str] = []
    warnings: list[str] = []
    mountgate: str = ""
    seconds: float = 0.0
    results: list[Result]


class RowReport(msgspec.Struct):
    row: str
    accelerator: str
    removal: str | None
    """What the probe in the guest found."""
    report: Report

    @property
    def title(self) -> str:
        emulated = ", emulated CPU" if self.accelerator == "tcg" else ""
        return f"{self.row} (Linux {self.report.kernel}{emulated})"


class MatrixReport(msgspec.Struct):
    format: Literal[1]
    verdict: Verdict
    rows: list[RowReport]
