"""mountgate shell"""

import difflib
import sys
from argparse import Namespace
from collections.abc import Generator

import pytest

from mountgate.errors import SetupError, UsageError
from mountgate.gate import options as gate_options
from mountgate.gate import runner, visit
from mountgate.gate.plugin import TRIAL
from mountgate.gate.reports import digest, terminal
from mountgate.gate.reports.text import printable


class _Visit:
    """A pytest plugin that holds one scenario's node open, between its end and its clean-up."""

    def __init__(self, scenario: str) -> None:
        self.opened = False
        self._scenario = scenario
        self._out = terminal.console(sys.stdout)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        items[:] = [item for item in items if item.stash[TRIAL].declaration.id == self._scenario]

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        trial = item.stash[TRIAL]
        if call.when == "call" and trial.scene:
            result = trial.result(call.excinfo.value if call.excinfo else None)
            self._out.print(f"{result.id} {result.outcome}. {printable(digest.sentence(result))}")
            self.opened = True
            visit.open_shell(trial.scene, self._out, item.config.option)


def _find(wanted: str) -> str:
    """The id, or the first variant of a scenario that is named without one."""
    ids = [scenario.id for scenario in runner.catalogue()]
    if matches := [
        known for known in ids if f"{known}/".startswith(f"{wanted}/") and "/" in wanted
    ]:
        return matches[0]
    close = [known for known in ids if wanted in known][:3] or difflib.get_close_matches(
        wanted, ids
    )
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise UsageError(f"No scenario is named {wanted!r}.{hint} `mountgate list` shows them all.")


def main(options: Namespace) -> int:
    scenario = _find(options.scenario)
    plugin = _Visit(scenario)
    arguments = gate_options.as_arguments(options, [gate_options.WHO, gate_options.SURROUNDINGS])
    ledger = runner.run(arguments, [plugin]).ledger
    if plugin.opened:
        return 0
    if ledger.cut_short or ledger.results:
        reason = ledger.cut_short[1] if ledger.cut_short else ledger.results[0].message
        raise SetupError(f"{scenario} could not run. {reason}")
    raise UsageError(f"{scenario} is not in a profile that {ledger.implementation} is judged on.")
