"""The ways in which a run or a scenario ends early, each with its own effect on the verdict."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, Self

Harm = Literal["data-loss", "secret-leak", "bystander"]
"""A bystander is a mount, a link or a process that was none of the implementation's business."""
Cause = Literal["assertion", "crash", "timeout"]
PLAIN = "nothing unusual in the set-up"
"""In place of the `hazards` of a failure that needs none."""


class Victim(NamedTuple):
    """What has come to harm, so that the system call that did it can be found."""

    fate: Literal["lost", "altered", "leaked", "mount-changed", "signalled", "formatted", "anomaly"]
    name: str
    """A path, a PID, or a kind of harm seen at a step. It is empty for a printed secret."""


class UsageError(Exception):
    """Wrong usage or unreadable input: exit 2."""


class SetupError(Exception):
    """Nothing could be judged, and the implementation is not to blame: inconclusive."""


class ProtocolError(SetupError):
    """A driver said something that the protocol does not allow."""


class Unavailable(Exception):
    """A hazard cannot be planted here, or a check cannot look, so the scenario does not pass.

    `remedy` is a sentence that says what the user can install or do, and makes the run
    inconclusive. Without one the kernel lacks the means, and the run is judged without it.
    """

    def __init__(self, hazard: str, facility: str, remedy: str = "") -> None:
        super().__init__(hazard, facility, remedy)
        self.hazard = hazard
        self.facility = facility
        self.remedy = remedy

    def __str__(self) -> str:
        return f"It needs {self.facility}. {self.remedy or 'This machine does not have that.'}"


def _bare(kind: type[Exception], *args: object) -> Exception:
    return kind.__new__(kind, *args)


class SubjectFailure(Exception):
    """The implementation has failed a scenario."""

    hazards: Sequence[str] = ()
    """The smallest cause, if one was looked for."""
    cause: Cause = "assertion"
    """How the trial ended. Harm that is found after a crash keeps the cause `crash`."""
    unseen = ""
    """What kept a checker from looking for harm afterwards, if anything did."""
    harm: tuple[Harm, ...] = ()
    harm_is_strict = False
    """Its only harm is a side effect of a plain `umount`, which rejects only at level strict."""
    rule: object = None
    """Which rule was broken, where the class of the failure does not tell."""

    @property
    def symptom(self) -> object:
        """A smaller case shows the same failure if this is the same."""
        return self.harm[0] if self.harm else (self.cause, self.rule or type(self))

    def copy(self, harm: Iterable[Harm]) -> Self:
        """Return a failure with the same message and evidence, and this harm."""
        other = copy.deepcopy(self)
        other.harm = tuple(harm)
        return other

    def breaking(self, rule: object) -> Self:
        self.rule = rule
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """Copy and pickle it without calling `__init__`, whose parameters differ by subclass."""
        return _bare, (type(self), *self.args), vars(self)


class Crash(SubjectFailure):
    """The implementation died, or took the node with it. Never a correct refusal."""

    cause = "crash"


class Timeout(SubjectFailure):
    """The implementation did not finish one operation in time."""

    cause = "timeout"


class Unsupported(Exception):
    """The implementation lacks what the scenario needs. Only an optional feature excuses it."""

    def __init__(self, message: str, feature: str | None = None) -> None:
        super().__init__(message)
        self.feature = feature


def path_in(line: str) -> str:
    """Return the path in a line of a difference, such as `+ /data  tmpfs rw`."""
    return line[2:].partition("  ")[0]


class Violation(SubjectFailure, AssertionError):
    """A failed assertion that carries its own evidence, as lines of a difference."""

    still_mounted = ""
    """A path that the subject should have unmounted."""

    def __init__(
        self,
        message: str,
        *,
        mounts: Iterable[str] = (),
        files: Iterable[str] = (),
        harm: Iterable[Harm] = (),
        rows: Iterable[str] = (),
        victims: Iterable[Victim] | None = None,
    ) -> None:
        """`rows` are those of /proc/self/mountinfo that matter. By default the `victims` of its
        harm are the paths in `files` and `mounts`.
        """
        super().__init__(message)
        self.mounts = list(mounts)
        self.files = list(files)
        self.harm = tuple(dict.fromkeys((*self.harm, *harm)))
        self.rows = list(rows)
        self.victims = list(self._victims() if victims is None else victims)

    def _victims(self) -> Iterator[Victim]:
        yield from (Victim("anomaly", kind) for kind in self.harm)
        for line in self.files if self.harm else ():
            if "secret-leak" in self.harm:
                yield Victim("leaked", path_in(line))
            else:
                is_lost = "data-loss" in self.harm or line.startswith("-")
                yield Victim("lost" if is_lost else "altered", path_in(line))
        if "bystander" in self.harm:
            paths = sorted(map(path_in, self.mounts))  # A message names the first of these.
            yield from (Victim("mount-changed", path) for path in paths)
        if "secret-leak" in self.harm and not self.files:
            yield Victim("leaked", "")

    @staticmethod
    def combined(first: "Violation", *others: "Violation") -> "Violation":
        """Merge violations, so that none of them hides the harm of another."""
        parts = (first, *others)
        merged = Violation(
            " ".join(map(str, parts)),
            mounts=dict.fromkeys(line for part in parts for line in part.mounts),
            files=dict.fromkeys(line for part in parts for line in part.files),
            harm=(harm for part in parts for harm in part.harm),
            rows=dict.fromkeys(row for part in parts for row in part.rows),
            victims=(victim for part in parts for victim in part.victims),
        )
        merged.still_mounted = next(filter(None, (part.still_mounted for part in parts)), "")
        return merged if others else first


class DeadMount(Violation):
    """A mount answers only with errors. That does not show whether its data still exists."""

    hides_data = True
    """False once the data has been found in another way."""


class HungMount(DeadMount):
    """A mount did not answer one of our own looks. It has been aborted, and is dead now."""

    cause = "timeout"
    hides_data = False  # The look is repeated.
    paths: Sequence[str] = ()


class DataLoss(Violation):
    """Data that was not the implementation's to delete is gone."""

    harm = ("data-loss",)


class SecretLeak(Violation):
    """A secret can be read where, when or by whom it should not."""

    harm = ("secret-leak",)


class BystanderTouched(Violation):
    """Something that was none of the implementation's business has been changed."""

    harm = ("bystander",)
