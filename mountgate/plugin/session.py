"""What each pytest process knows of the run: its configuration, its machines and its catalogue."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from mountgate import leftovers
from mountgate.errors import UsageError
from mountgate.plugin import catalogue
from mountgate.run.config import RunConfig
from mountgate.run.run import Plan
from mountgate.trial.attempts import Attempts
from mountgate.trial.declaration import Declaration
from mountgate.trial.pool import Pool


class Session:
    def __init__(self, config: RunConfig, shared: Path | None = None) -> None:
        """`shared` is a directory that all of this machine's workers have."""
        self.config = config
        self.plan: Plan | None = None
        self._shared = shared
        self._attempts: dict[tuple[str, str | None], Attempts[Any]] = {}
        self._resources = contextlib.ExitStack()

    def attempts(self, profile: str, flaw: str | None) -> Attempts[Any]:
        return self._attempts.setdefault((profile, flaw), Attempts(self._shared, (profile, flaw)))

    @cached_property
    def directory_for_workers(self) -> str:
        return self._resources.enter_context(leftovers.temporary_directory())

    @cached_property
    def pool(self) -> Pool:
        with as_usage_error():
            return self._resources.enter_context(contextlib.closing(Pool(self.config.subjects())))

    @cached_property
    def catalogue(self) -> dict[str, Declaration]:
        with as_usage_error():
            return catalogue.load(self.config.own_scenarios.directories)

    def close(self) -> None:
        self._resources.close()


SESSION = pytest.StashKey[Session]()


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """Raise wrong usage as pytest's own, which it prints without a traceback."""
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(str(error)) from error
