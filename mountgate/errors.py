"""The ways in which a run or a scenario ends early, each with its own effect on the verdict."""

from collections.abc import Iterable


class UsageError(Exception):
    """Wrong usage or unreadable input: exit 2."""


class SetupError(Exception):
    """Nothing could be judged, and the implementation is not to blame: inconclusive."""


class ProtocolError(SetupError):
    """A driver said something that the protocol does not allow."""


class Crash(Exception):
    """The implementation died, or took the node with it. Never a correct refusal."""


class Timeout(Exception):
    """The implementation did not finish one operation in time."""


class Unsupported(Exception):
    """The implementation lacks what the scenario needs. Only an optional feature excuses it."""

    def __init__(self, message: str, feature: str | None = None) -> None:
        super().__init__(message)
        self.feature = feature


class Violation(AssertionError):
    """A failed assertion that carries its own evidence, as lines of a difference."""

    def __init__(
        self, message: str, *, mounts: Iterable[str] = (), files: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.mounts = list(mounts)
        self.files = list(files)


class DataLoss(Violation):
    """Data that was not the implementation's to delete is gone."""
