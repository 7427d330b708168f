"""Carry out a run through pytest, with pytest's own output kept out of sight."""

import contextlib
import io
import os
from collections.abc import Sequence

import pytest

from mountgate import leftovers
from mountgate.errors import SetupError, UsageError
from mountgate.locations import SUITE
from mountgate.plugin.recorder import Recorder
from mountgate.plugin.session import SESSION
from mountgate.plugin.workers import Workers
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.run.run import Run
from mountgate.trial.declaration import Declaration, declaration_of


class _HandOver:
    """A pytest plugin that runs nothing in this process, if what was collected is for workers."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self.count = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        pool = session.config.stash[SESSION].pool
        declarations = filter(None, map(declaration_of, session.items))
        appetites = [pool.subjects[each.profile].appetite for each in declarations]
        self.count = self._workers.count(appetites) if appetites else 0
        return True if self.count else None


class _Outcome:
    """A pytest plugin that notes how pytest ended, and what it collected."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.collected: list[Declaration] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.collected = list(filter(None, map(declaration_of, session.items)))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:  # xdist ends a run early with a subclass of it.
            self.error = excinfo.value

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.error = excinfo.value


def _pytest(
    run: Run, arguments: Sequence[str], plugins: Sequence[object], file: str = ""
) -> list[Declaration]:
    # The verdict must not depend on the user's other plugins or settings.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTHONOPTIMIZE"):
        os.environ.pop(variable, None)
    own = [str(SUITE / "scenarios" / file), "-c", str(SUITE / "tox.ini"), f"--rootdir={SUITE}"]
    own += ["-p", "xdist.plugin", "--capture=no", "--tb=line", "--color=no", "-p", "no:logging"]
    own += ["-p", "no:unraisableexception"]  # Its collections are a tenth of a short run.
    outcome, output = _Outcome(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        status = pytest.main(
            [*own, f"-k={run.config.keyword}", *arguments], [outcome, Recorder(run), *plugins]
        )
    if isinstance(outcome.error, KeyboardInterrupt | OSError | SetupError):
        raise outcome.error
    if outcome.error:
        cause = str(outcome.error).strip().rpartition("\n")[2]
        raise SetupError(f"pytest could not run the suite: {type(outcome.error).__name__} {cause}")
    if status == pytest.ExitCode.USAGE_ERROR:
        raise UsageError(output.getvalue().rpartition("ERROR: ")[2].strip())
    return outcome.collected


def execute(run: Run, workers: Workers, plugins: Sequence[object] = ()) -> None:
    """Run the scenarios, and add their results to `run`."""
    if workers.tx:
        _pytest(run, ["--dist=load", *(f"--tx={spec}" for spec in workers.tx)], plugins)
        return
    hand_over = _HandOver(workers)
    _pytest(run, (), [hand_over, *plugins])
    if hand_over.count and not run.cut_short:
        # Otherwise xdist leaves a directory among those of the user's own pytest runs.
        with leftovers.temporary_directory() as directory:
            _pytest(run, [f"-n={hand_over.count}", f"--basetemp={directory}/pytest"], plugins)


def execute_family(run: Run, family: str) -> None:
    """Do as `execute` does, but collect only one family, which is quicker."""
    file = f"test_{family.replace('-', '_')}.py"
    _pytest(run, (), (), file if (SUITE / "scenarios" / file).exists() else "")


def catalogue(keyword: str = "", own: OwnScenarios | None = None) -> list[Declaration]:
    """Return the scenarios that -k selects, of every profile."""
    config = RunConfig(own_scenarios=own or OwnScenarios(), keyword=keyword)
    return _pytest(Run(config), ["--collect-only"], ())
