"""What each pytest process knows of the run: its configuration, its machines and its catalogue."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pytest

from mountgate import leftovers
from mountgate.errors import UsageError
from mountgate.plugin import catalogue
from mountgate.run.config import RunConfig
from mountgate.run.run import WorkerPlan
from mountgate.trial.declaration import Declaration
from mountgate.trial.memory import Memory
from mountgate.trial.pool import Pool
from mountgate.verdict.baseline import Baseline


class ProcessState:
    def __init__(self, config: RunConfig, shared: Path | None = None) -> None:
        """`shared` is a directory that all of this machine's workers have."""
        self.config = config
        self.plan: WorkerPlan | None = None
        self.shared = shared
        self._memories: dict[tuple[str, str | None], Memory] = {}
        self._resources = contextlib.ExitStack()

    def memory(self, profile: str, flaw: str | None) -> Memory:
        return self._memories.setdefault((profile, flaw), Memory(self.shared, (profile, flaw)))

    @cached_property
    def baseline(self) -> Baseline:
        """Only to spare known failures an examination. A remote worker may not have the file."""
        with contextlib.suppress(UsageError):
            return Baseline.load(self.config.criteria.baseline)
        return Baseline.of({})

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


SESSION = pytest.StashKey[ProcessState]()


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """Raise wrong usage as pytest's own, which it prints without a traceback."""
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(str(error)) from error
