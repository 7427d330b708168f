"""The pytest plugin: options, selection, and a result for each scenario. tox.ini loads it."""

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pytest

from mountgate.errors import SetupError, UsageError
from mountgate.gate import lineup, options, remote
from mountgate.gate.bench import Bench
from mountgate.gate.judge import Judge
from mountgate.gate.ledger import ATTRIBUTE, Ledger
from mountgate.gate.outcomes import Trial
from mountgate.gate.results import CONTROL
from mountgate.harness import differences
from mountgate.harness.declaration import declaration_of, flaws_named_by
from mountgate.kernel import syscalls

BENCH = pytest.StashKey[Bench]()
TRIAL = pytest.StashKey[Trial]()
"""On an item, its own; on the config, the one that is running."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mountgate")
    for table in options.GROUPS.values():
        for flag, spec in table.items():
            group.addoption(flag, **spec)
    group.addoption("--selfcheck", action="store_true", help="run each scenario against its flaws")


def _runs_scenarios(config: pytest.Config) -> bool:
    suite = (config.rootpath / "scenarios").resolve()
    paths = [
        Path(config.invocation_params.dir, arg.partition("::")[0]).resolve() for arg in config.args
    ]
    return any(path.is_relative_to(suite) or suite.is_relative_to(path) for path in paths)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "declared: set by mountgate's @scenario")
    config.addinivalue_line("markers", "varied: set by mountgate's @variants")
    if config.option.collectonly or config.option.help or not _runs_scenarios(config):
        return
    if (given := getattr(config, "workerinput", None)) is not None:
        config.option.kubernetes = given["kubernetes"]
        if given["is_local"]:
            syscalls.die_with_parent()  # Left alone, xdist's workers outlive it by seconds.
        _set_up_bench(config)
        return
    # Otherwise a worker has dozens of scenarios in hand when the run is to stop.
    config.option.maxschedchunk = 1
    ledger = Ledger(config)
    config.pluginmanager.register(ledger, "mountgate-ledger")
    if not config.option.selfcheck:
        with _as_usage_error():
            config.pluginmanager.register(Judge(config.option, ledger), "mountgate-judge")


def _set_up_bench(config: pytest.Config) -> Bench:
    bench = config.stash[BENCH] = Bench(lineup.entrants(config.option))
    config.add_cleanup(bench.close)
    return bench


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: Sequence[Any]) -> None:
    if config.pluginmanager.has_plugin("mountgate-ledger"):
        remote.prepare(config, specs)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["kubernetes"] = node.config.option.kubernetes  # As an exact version, by now.
    node.workerinput["is_local"] = bool(node.gateway.spec.popen)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Before any worker starts, make sure that a sandbox and the driver do."""
    config = session.config
    ledger, judge = map(config.pluginmanager.get_plugin, ("mountgate-ledger", "mountgate-judge"))
    if not isinstance(ledger, Ledger) or any(tx != "popen" for tx in config.getoption("tx", [])):
        return
    try:
        with _as_usage_error():
            bench = _set_up_bench(config)
            ledger.implementation = bench.title(introduced=False)
            bench.try_sandbox()
            ledger.implementation = bench.title()
    except SetupError as error:
        ledger.cut_short = "inconclusive", str(error)
        notes = tuple(getattr(error, "__notes__", ()))
        status = judge.conclude(notes) if isinstance(judge, Judge) else 3
        pytest.exit("\n".join((str(error), *notes)), status)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.config.option.selfcheck and (flaws := flaws_named_by(metafunc.definition)):
        metafunc.parametrize("flaw", flaws)


def _is_judged(item: pytest.Item, trial: Trial) -> bool:
    declared, config = trial.declaration, item.config
    if config.option.selfcheck:
        return trial.flaw in declared.catches
    if "deletion" in declared.needs and config.option.teardown_scope == "unmount":
        return False
    return BENCH not in config.stash or declared.profile in config.stash[BENCH].subjects


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None]:
    for item in items:
        if declared := declaration_of(item):
            flaw = item.callspec.params.get("flaw") if hasattr(item, "callspec") else None
            item.stash[TRIAL] = Trial(declared, flaw)
            item.extra_keyword_matches |= {declared.id, declared.profile}
    items[:] = [
        item for item in items if TRIAL not in item.stash or _is_judged(item, item.stash[TRIAL])
    ]
    trials = {item: item.stash[TRIAL].declaration for item in items if TRIAL in item.stash}
    yield  # pytest applies -k here.
    who = config.option
    is_outsider = who.teardown_cmd or who.driver or who.kubernetes
    wanted = is_outsider and any(
        trials[item].profile == "teardown" for item in items if item in trials
    )
    control = [item for item in trials if trials[item].id == CONTROL and (wanted or item in items)]
    items[:] = [*control, *(item for item in items if item not in control)]


def pytest_runtest_setup(item: pytest.Item) -> None:
    if TRIAL in item.stash:
        item.config.stash[TRIAL] = item.stash[TRIAL]


def pytest_assertrepr_compare(
    config: pytest.Config, op: str, left: object, right: object
) -> list[str] | None:
    if TRIAL in config.stash and (violation := differences.explain(op, left, right)):
        config.stash[TRIAL].explanation = violation
        return [str(violation)]
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if TRIAL in item.stash and BENCH in item.config.stash and (call.excinfo or call.when == "call"):
        result = item.stash[TRIAL].result(call.excinfo.value if call.excinfo else None)
        carried = {
            "result": msgspec.to_builtins(result),
            "kernel": os.uname().release,
            "implementation": item.config.stash[BENCH].title(),
        }
        setattr(report, ATTRIBUTE, carried)
        if report.failed:
            report.longrepr = f"{result.id}: {result.message}"
    if TRIAL in item.stash and call.when == "teardown":
        item.stash[TRIAL].scene = None
    return report
