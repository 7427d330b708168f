"""Hand results to the engine, in the one pytest process that sees them all."""

from typing import Any

import msgspec
import pytest

from mountgate.errors import UsageError
from mountgate.run.profiles import TABLES
from mountgate.run.run import Record, Run
from mountgate.verdict import reports, ruling, selfcheck
from mountgate.verdict.reports import terminal
from mountgate.verdict.results import Report

ATTRIBUTE = "mountgate"
"""Of a pytest report. xdist carries unknown attributes from workers, if they are plain data."""


def final_record(report: pytest.TestReport) -> Record | None:
    """Return a scenario's record, if this is the last of pytest's reports on it."""
    if report.when != "teardown" or not hasattr(report, ATTRIBUTE):
        return None
    return msgspec.convert(getattr(report, ATTRIBUTE), Record)


class Recorder:
    def __init__(self, run: Run, is_wanted: bool = True) -> None:
        self.run = run
        self.is_wanted = is_wanted
        """The user has asked for a verdict, so a run without scenarios is inconclusive."""

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._plugins = session.config.pluginmanager

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.run.give_up(f"The scenarios could not be loaded: {report.longrepr}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self.run.give_up(f"A worker died ({error}), so its scenario has no result.")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (record := final_record(report)) is None:
            return
        self.run.add(record)
        if self.run.cut_short:
            loop: Any = self._plugins.get_plugin("dsession") or self._plugins.get_plugin("session")
            loop.shouldstop = "mountgate has ended the run"

    def finish(self) -> int:
        """Return pytest's exit status. The `mountgate` command concludes the run by itself."""
        return pytest.ExitCode.INTERRUPTED


class StandaloneRecorder(Recorder):
    """Under plain pytest, it also writes the reports and sets the exit status."""

    _report: Report | None = None
    _failure: UsageError | None = None
    _other_tests_failed = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Make pytest's own tally agree: a failure that decides nothing is an expected one."""
        if not hasattr(report, ATTRIBUTE):
            self._other_tests_failed |= report.failed
        elif report.failed:
            result = msgspec.convert(getattr(report, ATTRIBUTE), Record).result
            if not self.run.has_effect(result):
                report.outcome, report.wasxfail = "skipped", result.message
        super().pytest_runtest_logreport(report)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        interrupted = session.exitstatus == pytest.ExitCode.INTERRUPTED and not self.run.cut_short
        refused = session.exitstatus == pytest.ExitCode.USAGE_ERROR
        if (self.is_wanted or self.run.plan) and not (interrupted or refused):
            session.exitstatus = self.finish() or int(self._other_tests_failed)

    def finish(self) -> int:
        if self.run.config.selfcheck:
            return ruling.EXIT_CODES[selfcheck.judge(self.run.results, TABLES).verdict]
        self._report = self.run.conclude()
        try:
            self.run.save_baseline()
            reports.write(self._report, self.run.config.outputs)
        except UsageError as error:
            self._failure = error
            return 2
        return ruling.EXIT_CODES[self._report.verdict]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._report:
            terminalreporter.write_sep("=", "mountgate")
            terminalreporter.write(terminal.as_text(self._report))
        if self._failure:
            terminalreporter.write_line(str(self._failure), red=True)
