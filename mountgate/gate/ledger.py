"""Collects results, in the one pytest process that sees them all."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import pytest

from mountgate.gate.results import Result, Verdict

ATTRIBUTE = "mountgate"
"""Of a pytest report. xdist carries unknown attributes from workers, if they are plain data."""

_IN_A_ROW = 3


def _is_scenario(node_id: str) -> bool:
    return node_id.startswith("scenarios/")


class Ledger:
    def __init__(self, config: pytest.Config) -> None:
        self.results: list[Result] = []
        self.kernels: set[str] = set()
        self.implementation = ""
        self.selected = 0
        self.other_tests_failed = False
        """`pytest .` runs the tests of the harness beside the scenarios."""
        self.cut_short: tuple[Verdict, str] | None = None
        self.listeners: list[Callable[[Result], None]] = []
        self._config = config
        self._open: dict[str, Result] = {}
        self._seconds: dict[str, float] = {}
        self._order: dict[str, int] = {}
        self._node_ids: list[str] = []
        self._streak: list[str] = []

    def in_catalogue_order(self) -> list[Result]:
        pairs = zip(self._node_ids, self.results, strict=True)
        return [result for _, result in sorted(pairs, key=lambda pair: self._order.get(pair[0], 0))]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._select([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._select(ids)

    def _select(self, node_ids: Sequence[str]) -> None:
        self._order = {node_id: position for position, node_id in enumerate(node_ids)}
        self.selected = sum(map(_is_scenario, node_ids))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.cut_short = "inconclusive", f"The scenarios could not be loaded: {report.longrepr}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error and not self.cut_short:
            self.cut_short = (
                "inconclusive",
                f"A worker died ({error}), and took a scenario with it.",
            )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        node_id = report.nodeid
        self.other_tests_failed |= report.failed and not _is_scenario(node_id)
        self._seconds[node_id] = self._seconds.get(node_id, 0) + report.duration
        carried: dict[str, Any] | None = getattr(report, ATTRIBUTE, None)
        if carried:
            self._open[node_id] = msgspec.convert(carried["result"], Result)
            self.kernels.add(carried["kernel"])
            self.implementation = carried["implementation"]
            self._watch_streak(self._open[node_id], report.when)
        if report.when == "teardown" and (result := self._open.pop(node_id, None)):
            result.seconds = round(self._seconds.pop(node_id), 4)
            self.results.append(result)
            self._node_ids.append(node_id)
            for listener in self.listeners:
                listener(result)

    def _watch_streak(self, result: Result, phase: str | None) -> None:
        """Do not spend an hour on an implementation that hangs, or that never starts."""
        unstarted = result.outcome == "error" and phase == "setup"
        self._streak.append(
            "timeout" if result.cause == "timeout" else "setup" if unstarted else ""
        )
        if self._streak[-_IN_A_ROW:] == ["timeout"] * _IN_A_ROW:
            self.cut_short = "rejected", "Three time-outs in a row ended the run."
        elif self._streak[-_IN_A_ROW:] == ["setup"] * _IN_A_ROW:
            self.cut_short = "inconclusive", f"Three set-ups in a row failed. {result.message}"
        else:
            return
        plugins = self._config.pluginmanager
        runner: Any = plugins.get_plugin("dsession") or plugins.get_plugin("session")
        runner.shouldstop = "mountgate has ended the run"
