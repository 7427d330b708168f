"""Ends a run: the verdict, the baseline, the report files and the exit status."""

import os
import shlex
import time
from argparse import Namespace

import msgspec
import pytest
from msgspec.structs import replace

from mountgate import __version__
from mountgate.errors import UsageError
from mountgate.gate import options as gate_options
from mountgate.gate import reports, storage, verdict
from mountgate.gate.baseline import Baseline
from mountgate.gate.ledger import ATTRIBUTE, Ledger
from mountgate.gate.reports import terminal
from mountgate.gate.reports.text import printable
from mountgate.gate.results import EXIT_CODES, Report, Result


def check_outputs(options: Namespace) -> None:
    """Refuse, before anything runs, files that cannot be written or would replace each other."""
    if options.update_baseline and not options.baseline:
        raise UsageError("--update-baseline needs --baseline FILE.")
    written = [options.json, options.junit, options.html]
    storage.check_distinct([options.baseline], written)
    for path in filter(None, [*written, options.update_baseline and options.baseline]):
        storage.check_writable(path)


class Judge:
    def __init__(self, options: Namespace, ledger: Ledger) -> None:
        check_outputs(options)
        self.report: Report | None = None
        self.failure: UsageError | None = None
        self._options = options
        self._ledger = ledger
        self._baseline = Baseline.load(options.baseline, may_be_new=options.update_baseline)
        self._started = time.monotonic()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Make pytest's own tally agree: a failure that decides nothing is an expected one."""
        if not (carried := getattr(report, ATTRIBUTE, None)) or not report.failed:
            return
        result = self._baseline.applied(msgspec.convert(carried["result"], Result))
        if result.outcome == "expected-failure" or not result.decides(self._options.level):
            report.outcome = "skipped"
            report.wasxfail = result.message

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        interrupted = (
            session.exitstatus == pytest.ExitCode.INTERRUPTED and not self._ledger.cut_short
        )
        if not interrupted and session.exitstatus != pytest.ExitCode.USAGE_ERROR:
            session.exitstatus = self.conclude() or int(self._ledger.other_tests_failed)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.report:
            terminalreporter.write_sep("=", "mountgate")
            terminalreporter.write(terminal.as_text(self.report))
        if self.failure:
            terminalreporter.write_line(str(self.failure), red=True)

    def conclude(self, notes: tuple[str, ...] = ()) -> int:
        options, ledger = self._options, self._ledger
        results = verdict.discount_without_control(ledger.in_catalogue_order())
        baseline = self._baseline.updated(results) if options.update_baseline else self._baseline
        results = [self._with_commands(baseline.applied(result)) for result in results]
        cut_short = ledger.cut_short
        if not cut_short and (missing := ledger.selected - len(results)):
            cut_short = "inconclusive", f"{verdict.counted(missing, 'scenario')} did not run."
        decision, reason = verdict.decide(results, options.level, options.allow_skips, cut_short)
        self.report = Report(
            format=1,
            verdict=decision,
            reason=printable(reason),
            implementation=printable(ledger.implementation),
            kernel=", ".join(sorted(ledger.kernels)) or os.uname().release,
            level=options.level,
            cycles=min(
                (result.cycles for result in results if result.cycles), default=options.cycles
            ),
            subset=printable(options.keyword) or None,
            allow_skips=options.allow_skips,
            baseline=options.baseline and printable(options.baseline),
            notes=[printable(note) for note in notes if note.strip()],
            mountgate=__version__,
            seconds=round(time.monotonic() - self._started, 2),
            results=results,
        )
        try:
            if options.update_baseline and results:
                storage.save(options.baseline, storage.as_json(baseline))
            reports.write(self.report, options)
        except UsageError as error:
            self.failure = error
            return 2
        return EXIT_CODES[decision]

    def _with_commands(self, result: Result) -> Result:
        if result.outcome == "passed":
            return result
        who = gate_options.as_arguments(
            self._options, [gate_options.WHO, gate_options.SURROUNDINGS]
        )
        words = [part for word in who for part in _split(word)]
        level = ["--level", "strict"] if result.level == "strict" else []
        repeat = shlex.join(["mountgate", "check", "-k", result.id, *words, *level])
        look = shlex.join(["mountgate", "shell", result.id, *words])
        return replace(result, repeat=printable(repeat), look=printable(look))


def _split(word: str) -> list[str]:
    """--flag=value as people type it, unless the value would be taken for a flag."""
    flag, _, value = word.partition("=")
    return [word] if value.startswith("-") else [flag, value]
