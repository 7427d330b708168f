"""The deadline of our own looks. One that waits for a mount is freed by aborting that mount."""

import time
from collections.abc import Callable
from typing import Self

from mountgate.errors import HungMount
from mountgate.node.sandbox.fuse_connections import Hung
from mountgate.text import first_of

_GRACE_SECONDS = 1
"""A call to a plugin has the same deadline, and must be able to say so first."""
_SECONDS_TO_RECOVER = 10


def named(hung: Hung) -> str:
    """Return the start of a sentence about these mounts."""
    if not (paths := [*filter(None, hung.paths)]):
        return "A FUSE mount that has been unmounted lazily"
    if not hung.is_certain:
        return f"One of the FUSE mounts on {first_of(paths)}"
    return f"The FUSE mount on {first_of(paths)}"


class Deadline:
    """Surrounds a wait. If a mount had to be aborted, the wait ends in `HungMount`.

    A wait that is long for any other reason is given up only after `longest` seconds.
    """

    def __init__(self, seconds: float, longest: float, abort_hung: Callable[[], Hung]) -> None:
        self._seconds, self._abort_hung = seconds, abort_hung
        start = time.monotonic()
        self._due = start + seconds + _GRACE_SECONDS
        self._end = start + longest
        if seconds < float("inf"):
            self._end = max(self._end, self._due + _SECONDS_TO_RECOVER)
        self._hung = Hung([], True)

    def allows_waiting(self) -> bool:
        if time.monotonic() > self._due:
            hung = self._abort_hung()
            if new := [path for path in hung.paths if path not in self._hung.paths]:
                self._hung = Hung(self._hung.paths + new, self._hung.is_certain and hung.is_certain)
                self._end = time.monotonic() + _SECONDS_TO_RECOVER
        return time.monotonic() < self._end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """What the look has returned or raised shows only the abort."""
        if self._hung.paths and isinstance(error, Exception | None):
            failure = HungMount(
                f"{named(self._hung)} hangs: it did not answer in {self._seconds:g} s, "
                "so mountgate has aborted it.",
                mounts=[f"! {path}" for path in self._hung.paths if path],
            )
            failure.paths = self._hung.paths
            raise failure from None
