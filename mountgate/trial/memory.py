"""Remember, for the whole run, what earlier trials have shown about one subject."""

import fcntl
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Memory:
    """Most failing rows of a table come down to the same few cases, so each is tried once a run."""

    def __init__(self, directory: Path | None = None, subject: object = None) -> None:
        """Workers that are given one `directory` share what they find about one `subject`."""
        self._directory = directory
        self._subject = subject
        self._known: dict[object, Any] = {}

    def shared(self, case: object, attempt: Callable[[], T]) -> T:
        """Return the outcome of a case, which is known by its `repr`, whoever has tried it."""
        key = hashlib.sha256(repr((self._subject, case)).encode()).hexdigest()
        if key not in self._known:
            directory = self._directory
            self._known[key] = _stored(directory / key, attempt) if directory else attempt()
        return cast(T, self._known[key])

    def own(self, kind: Callable[[], T]) -> T:
        """Return this process's one instance of a class, for what cannot be shared."""
        return cast(T, self._known.setdefault(kind, kind()))


def _stored(path: Path, attempt: Callable[[], T]) -> T:
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Another worker may be making this very attempt.
        file.seek(0)
        if stored := file.read():
            return cast(T, pickle.loads(stored))
        outcome = attempt()
        file.write(pickle.dumps(outcome))
        return outcome
