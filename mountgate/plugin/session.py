"""What each pytest process knows of the run: its configuration, its machines and its catalogue."""

import contextlib
from collections.abc import Iterator
from functools import cached_property

import pytest

from mountgate.engine.config import RunConfig
from mountgate.engine.pool import Pool
from mountgate.engine.run import Plan
from mountgate.errors import UsageError
from mountgate.harness.declaration import Declaration
from mountgate.plugin import catalogue


class Session:
    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self.plan: Plan | None = None

    @cached_property
    def pool(self) -> Pool:
        with as_usage_error():
            return Pool(self.config.subjects())

    @cached_property
    def catalogue(self) -> dict[str, Declaration]:
        with as_usage_error():
            return catalogue.load(self.config.own_scenarios.directories)

    def close(self) -> None:
        if "pool" in vars(self):
            self.pool.close()


SESSION = pytest.StashKey[Session]()


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """Raise wrong usage as pytest's own, which it prints without a traceback."""
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(str(error)) from error
