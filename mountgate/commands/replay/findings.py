"""What replay reports. schemas/replay-report.json is generated from it."""

from typing import Literal, NamedTuple

import msgspec

from mountgate.commands.replay.advice import Advice
from mountgate.commands.replay.kinds import KINDS, WARNINGS
from mountgate.kube.manifest.located import Location
from mountgate.text import at_most, first_of, link
from mountgate.verdict.results import Verdict

Severity = Literal["break", "warning"]
NoticeKind = Literal["stand-in", "passed-over", "unusable", "not-judged"]

_MOST_NAMED = 3


class WorkloadFault(NamedTuple):
    """One place where something is wrong. Those of one cause make one finding."""

    kind: str
    container: str
    path: str
    place: Location
    message: str
    advice: Advice
    cause: str
    """Most often a volume's name."""
    about: str = ""
    """What tells it from another at its path, such as a key."""

    @property
    def severity(self) -> Severity:
        return "warning" if self.kind in WARNINGS or self.advice.doubt else "break"


class ReplayFinding(msgspec.Struct, kw_only=True):
    """One cause in one workload, told by the first of the `count` places that it shows in."""

    kind: str
    severity: Severity
    file: str
    line: int
    template: str = ""
    workload: str
    container: str
    path: str
    message: str
    report: str
    suggestion: str
    count: int = 1
    others: list[str] = []
    """The paths of some of the other places."""

    @property
    def place(self) -> Location:
        return Location(self.file, self.line, self.template)

    @property
    def subject(self) -> str:
        return f"{self.workload}, container {self.container}" if self.container else self.workload

    @property
    def address(self) -> str:
        return link(self.report) or self.report

    @property
    def sentence(self) -> str:
        """Its message, with how often it occurs."""
        if self.count == 1:
            return self.message
        others = [each for each in dict.fromkeys(self.others) if each != self.path]
        also = f"; also {', '.join(at_most(others, _MOST_NAMED))}" if others else ""
        return f"{self.message} ({self.count} times{also})"


class Notice(msgspec.Struct):
    file: str
    line: int
    workload: str
    message: str
    template: str = ""
    kind: NoticeKind = "stand-in"

    @property
    def place(self) -> Location:
        return Location(self.file, self.line, self.template)


class ReplayReport(msgspec.Struct, kw_only=True):
    format: Literal[1]
    implementation: str
    kernel: str
    workloads: int
    findings: list[ReplayFinding]
    notices: list[Notice]
    accepted: list[ReplayFinding] = []
    """By --ignore, an annotation or the baseline."""
    errors: list[Notice] = []
    """Documents that cannot be used, and workloads that the node could not replay."""
    passed_over: dict[str, int] = {}
    """How many objects of each kind have no pod and fill no volume."""
    unlisted: int = 0
    """Further notices and errors, which were too many to keep."""
    outdated: int = 0
    """Entries of the baseline that match nothing."""
    missing_images: list[str] = []
    """The images of containers with mounts that --images did not give."""

    @property
    def without_images(self) -> str:
        """What could not be judged for lack of them, or nothing."""
        if not self.missing_images:
            return ""
        return (
            f"Not judged without --images for {first_of(self.missing_images)}: what mounts hide, "
            "and the image's files, links, user, entrypoint and volumes."
        )

    def worst_first(self) -> list[ReplayFinding]:
        kinds = [*KINDS]
        return sorted(self.findings, key=lambda each: (each.severity, kinds.index(each.kind)))

    def shown_notices(self, is_verbose: bool = False) -> list[Notice]:
        return [each for each in self.notices if is_verbose or each.kind != "stand-in"]

    def verdict(self, fail_on_warning: bool) -> Verdict:
        if any(each.severity == "break" or fail_on_warning for each in self.findings):
            return "rejected"
        return "inconclusive" if self.errors else "accepted"
