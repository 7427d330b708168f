"""Remember how a subject has fared in the small cases that causes are looked for in."""

import fcntl
import hashlib
import pickle
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar, cast

T = TypeVar("T")


class Attempts(Generic[T]):
    """Most failing rows of a table come down to the same few cases, so each is tried once a run."""

    def __init__(self, directory: Path | None = None, subject: object = None) -> None:
        """Workers that are given one `directory` share what they find about one `subject`."""
        self._directory = directory
        self._subject = subject
        self._known: dict[str, T] = {}

    def remembered(self, case: Iterable[str], attempt: Callable[[], T]) -> T:
        key = hashlib.sha256(repr((self._subject, sorted(case))).encode()).hexdigest()
        if key not in self._known:
            directory = self._directory
            self._known[key] = _shared(directory / key, attempt) if directory else attempt()
        return self._known[key]


def _shared(path: Path, attempt: Callable[[], T]) -> T:
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Another worker may be making this very attempt.
        file.seek(0)
        if stored := file.read():
            return cast(T, pickle.loads(stored))
        outcome = attempt()
        file.write(pickle.dumps(outcome))
        return outcome
