"""Carry out a run through pytest, with pytest's own output kept out of sight."""

import contextlib
import io
import os
from collections.abc import Sequence

import pytest

from mountgate.errors import SetupError, UsageError
from mountgate.locations import SUITE
from mountgate.plugin.forked_workers import ForkedWorkers
from mountgate.plugin.recorder import Recorder
from mountgate.plugin.workers import Workers
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.run.run import Run
from mountgate.trial.declaration import Declaration, declaration_of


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
    recorder: Recorder, arguments: Sequence[str], plugins: Sequence[object], file: str = ""
) -> list[Declaration]:
    # The verdict must not depend on the user's other plugins or settings.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTHONOPTIMIZE"):
        os.environ.pop(variable, None)
    own = [str(SUITE / "scenarios" / file), "-c", str(SUITE / "tox.ini"), f"--rootdir={SUITE}"]
    own += ["--capture=no", "--tb=line", "--color=no", "-p", "no:logging"]
    own += ["-p", "no:unraisableexception"]  # Its collections are a tenth of a short run.
    outcome, output = _Outcome(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        status = pytest.main(
            [*own, f"-k={recorder.run.config.keyword}", *arguments], [outcome, recorder, *plugins]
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
    recorder = Recorder(run)
    if workers.tx:
        remote = ["-p", "xdist.plugin", "--dist=load", *(f"--tx={spec}" for spec in workers.tx)]
        _pytest(recorder, remote, plugins)
    else:
        _pytest(recorder, (), [ForkedWorkers(workers, recorder), *plugins])


def execute_family(run: Run, family: str) -> None:
    """Do as `execute` does, but collect only one family, which is quicker."""
    file = f"test_{family.replace('-', '_')}.py"
    _pytest(Recorder(run), (), (), file if (SUITE / "scenarios" / file).exists() else "")


def catalogue(keyword: str = "", own: OwnScenarios | None = None) -> list[Declaration]:
    """Return the scenarios that -k selects, of every profile."""
    config = RunConfig(own_scenarios=own or OwnScenarios(), keyword=keyword)
    return _pytest(Recorder(Run(config)), ["--collect-only"], ())
