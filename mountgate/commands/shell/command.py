"""mountgate shell"""

import difflib
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Generator

import pytest

from mountgate.commands import arguments
from mountgate.commands.shell.node import open_in
from mountgate.errors import SetupError, UsageError
from mountgate.plugin import launch
from mountgate.plugin.scenario_run import SCENARIO_RUN
from mountgate.plugin.workers import Workers
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.run.run import Run
from mountgate.text import printable
from mountgate.verdict.options import Criteria, Outputs
from mountgate.verdict.reports import summary, terminal


class _StopForShell:
    """A pytest plugin that holds one scenario's node open, between its end and its clean-up."""

    def __init__(self, scenario: str, announce: Callable[[], object]) -> None:
        self.opened = False
        self._scenario = scenario
        self._announce = announce
        self._out = terminal.console(sys.stdout)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        items[:] = [i for i in items if i.stash[SCENARIO_RUN].declaration.id == self._scenario]

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        run = item.stash[SCENARIO_RUN]
        if call.when != "call" or not (run.trial and run.trial.has_started):
            return
        result = run.result(call.excinfo.value if call.excinfo else None)
        outcome = f"{result.id} {result.outcome}. {printable(summary.sentence(result))}"
        with run.trial.reopened() as node:
            if node:
                self.opened = True
                self._announce()
                self._out.print(outcome)
                open_in(node, self._out)


def find_scenario(wanted: str, own: OwnScenarios) -> str:
    """Return the id, or the first variant of a scenario that is named without one."""
    ids = [scenario.id for scenario in launch.catalogue(own=own)]
    for known in ids:
        if "/" in wanted and f"{known}/".startswith(f"{wanted}/"):
            return known
    containing = [known for known in ids if wanted in known]
    close = containing[:3] or difflib.get_close_matches(wanted, ids)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise UsageError(f"No scenario is named {wanted!r}.{hint} `mountgate list` shows them all.")


def stop_in(
    scenario: str, config: RunConfig, announce: Callable[[], object] = lambda: None
) -> None:
    """Return when the user has left the shell. `announce` is called just before it opens."""
    run, plugin = Run(config), _StopForShell(scenario, announce)
    launch.execute(run, Workers("0"), [plugin])
    if plugin.opened:
        return
    if run.cut_short or run.results:
        reason = run.cut_short.reason if run.cut_short else run.results[0].message
        raise SetupError(f"{scenario} could not run. {reason}")
    raise UsageError(
        f"{scenario} does not apply to {run.implementation}: it tests another profile."
    )


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="an id from `mountgate list`")
    arguments.add_run(parser, without=(Criteria, Outputs))


def main(parsed: Namespace) -> int:
    config = RunConfig.from_parsed(parsed).pinned()
    stop_in(find_scenario(parsed.scenario, config.own_scenarios), config)
    return 0
