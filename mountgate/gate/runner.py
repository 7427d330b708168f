"""Running the suite from the `mountgate` command, with pytest's own output kept out of sight."""

import contextlib
import io
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import pytest

from mountgate.errors import SetupError, UsageError
from mountgate.gate.judge import Judge
from mountgate.gate.ledger import Ledger
from mountgate.harness.declaration import Declaration, declaration_of
from mountgate.locations import SUITE


class Run(NamedTuple):
    status: int
    ledger: Ledger
    judge: Judge | None


class _Witness:
    """Gets hold of what the gate's plugin has made."""

    def __init__(self) -> None:
        self.ledger: Ledger | None = None
        self.judge: Judge | None = None
        self.interrupted = False
        self.catalogue: list[Declaration] = []

    def pytest_plugin_registered(self, plugin: object) -> None:
        if isinstance(plugin, Ledger):
            self.ledger = plugin
        if isinstance(plugin, Judge):
            self.judge = plugin

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.catalogue = list(filter(None, map(declaration_of, session.items)))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # xdist ends a run early with a subclass of its own.
        self.interrupted = excinfo.type is KeyboardInterrupt


def _pytest(arguments: Sequence[str], plugins: Sequence[object]) -> tuple[int, _Witness]:
    # The verdict must not depend on the user's other plugins or settings.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTHONOPTIMIZE"):
        os.environ.pop(variable, None)
    own = [str(SUITE / "scenarios"), "-c", str(SUITE / "tox.ini"), f"--rootdir={SUITE}"]
    own += ["-p", "xdist.plugin", "--capture=no", "--tb=line", "--color=no", "-p", "no:logging"]
    witness, output = _Witness(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        status = pytest.main([*own, *arguments], [witness, *plugins])
    if witness.interrupted:
        raise KeyboardInterrupt
    if status == pytest.ExitCode.USAGE_ERROR:
        complaint = re.search(r"^ERROR: (.*)", output.getvalue(), re.MULTILINE | re.DOTALL)
        raise UsageError(complaint[1].strip() if complaint else output.getvalue())
    if trace := re.findall(r"^INTERNALERROR> (.+)", output.getvalue(), re.MULTILINE):
        raise SetupError("\n".join(("pytest could not run the suite:", *trace[-5:])))
    return status, witness


def run(arguments: Sequence[str], plugins: Sequence[object] = ()) -> Run:
    status, witness = _pytest(arguments, plugins)
    assert witness.ledger is not None
    return Run(status, witness.ledger, witness.judge)


def catalogue(keyword: str = "") -> list[Declaration]:
    return _pytest(["--collect-only", "-k", keyword or ""], ())[1].catalogue


def selection(keyword: str | None, workers: str | None, remote: Sequence[str] = ()) -> list[str]:
    """pytest's words for -k, -n and --tx."""
    words = [f"-k={keyword}"] if keyword else []
    if remote:
        return [*words, "--dist=load", *(f"--tx={spec}" for spec in remote)]
    return [*words, f"-n={workers}"] if workers else words
