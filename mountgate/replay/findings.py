"""What replay reports, and how each kind is put into words."""

from typing import Literal, NamedTuple

import msgspec

Severity = Literal["break", "warning"]

_DOCUMENTATION = "https://kubernetes.io/docs/concepts/storage/volumes/"


class Finding(msgspec.Struct, kw_only=True):
    kind: str
    severity: Severity
    file: str
    line: int
    workload: str
    container: str
    path: str
    message: str
    report: str
    suggestion: str


class Notice(msgspec.Struct):
    file: str
    line: int
    workload: str
    message: str


class ReplayReport(msgspec.Struct, kw_only=True):
    format: Literal[1]
    implementation: str
    kernel: str
    workloads: int
    findings: list[Finding]
    notices: list[Notice]


class Advice(NamedTuple):
    """A cause: the public report that describes it, and a change that avoids it."""

    issue: int
    suggestion: str

    @property
    def report(self) -> str:
        """Where no bug is involved, the documentation."""
        return f"kubernetes/kubernetes#{self.issue}" if self.issue else _DOCUMENTATION


WARNINGS = ("stale-subpath", "read-only-ignored", "unreadable")

_PROJECT = (
    "Mount one projected volume on {outer} with both sources, and give {inner} through `items`."
)

NESTED = Advice(57421, _PROJECT)
FILE_IN_VOLUME = Advice(61545, _PROJECT)
NESTED_OTHER = Advice(57421, "Mount {inner} outside {outer}.")
COVERED = Advice(57421, "Give the key another path with `items`, or move the mount on {inner}.")
COLLIDING = Advice(0, "Give one of the keys with this path another, with `items`.")
UNDER_READ_ONLY = Advice(
    121294, "Remove `readOnly: true` from {outer}, or mount {inner} outside it."
)
THROUGH_LINK = Advice(
    65835, "Spell {outer} and {inner} the same way: both with /var/run, or both with /run."
)
OVER_IMPLICIT = Advice(
    65835, "Kubernetes itself mounts {inner}. Mount your volume on a directory below {outer}."
)
MISSING_KEY = Advice(
    0, "Add the key to its object, or set `optional: true` on the volume's source."
)
ABSENT_SUBPATH = Advice(
    54514, "Make `subPath` name a key or an item's path, or add that key to the object."
)
SUBPATH_DIRECTORY = Advice(
    126112, "Drop `subPath`, and mount a volume whose `items` have the paths that you want."
)
SUBPATH_FILE = Advice(
    50345,
    "Mount the volume as a directory, without `subPath`. "
    "If its object is not to change, give that `immutable: true`.",
)
ALWAYS_READ_ONLY = Advice(
    58719, "Remove `readOnly: false`. If the container must write here, mount an emptyDir."
)
NO_ACCESS = Advice(
    57923,
    "Set `fsGroup` in the pod's securityContext, or a mode that others can read, such as 0444.",
)
NODE_FAULT = Advice(0, "The node is at fault, not the manifest. Judge it with `mountgate check`.")
