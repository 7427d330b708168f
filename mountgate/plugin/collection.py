"""Choose the scenarios that run, and their order."""

import gc
import os
from collections.abc import Generator, Iterable
from pathlib import Path
from types import ModuleType

import pytest

from mountgate.plugin import catalogue
from mountgate.plugin.scenario_run import SCENARIO_RUN, ScenarioRun
from mountgate.plugin.session import SESSION, ProcessState, as_usage_error
from mountgate.run.run import WorkerPlan
from mountgate.trial.declaration import Declaration, declaration_of, declarations_of
from mountgate.verdict.results import CONTROL


class ScenarioFile(pytest.Module):
    def _getobj(self) -> ModuleType:
        return catalogue.import_file(self.path)


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Generator[None, object, object]:
    """All that is made here lives to the end, so the garbage collector need not look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_pycollect_makemodule(
    module_path: Path, parent: pytest.Collector
) -> pytest.Module | None:
    if module_path.resolve().parent != catalogue.SCENARIOS:
        return None
    return ScenarioFile.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Add the files of --scenarios after mountgate's own."""
    report = yield
    if isinstance(collector, pytest.Dir) and collector.path.resolve() == catalogue.SCENARIOS:
        directories = collector.config.stash[SESSION].config.own_scenarios.directories
        report.result += [
            ScenarioFile.from_parent(collector, path=path, nodeid=str(path))
            for path in catalogue.own_files(directories)
        ]
    return report


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.config.stash[SESSION].config.selfcheck:
        flaws = [flaw for each in declarations_of(metafunc.function) for flaw in each.catches]
        if flaws and "flaw" in metafunc.fixturenames:
            metafunc.parametrize("flaw", list(dict.fromkeys(flaws)))


def _applies(declared: Declaration, session: ProcessState) -> bool:
    waived = {need for each in session.config.surroundings.settings for need in each.waived()}
    return declared.profile in session.pool.subjects and waived.isdisjoint(declared.needs)


def _declare(item: pytest.Item) -> ScenarioRun | None:
    if (declared := declaration_of(item)) is None:
        return None
    with as_usage_error():
        catalogue.validate(declared, item.path)
    flaw = item.callspec.params.get("flaw") if hasattr(item, "callspec") else None
    item.extra_keyword_matches |= {declared.id, declared.profile}
    item.stash[SCENARIO_RUN] = ScenarioRun(declared, item.path, flaw)
    return item.stash[SCENARIO_RUN]


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None]:
    session = config.stash[SESSION]
    runs = {item: run for item in items if (run := _declare(item))}
    if not runs or config.option.collectonly:
        return (yield)

    def is_wanted(run: ScenarioRun) -> bool:
        if session.config.selfcheck:
            return run.flaw in run.declaration.catches
        return _applies(run.declaration, session)

    items[:] = [item for item in items if item not in runs or is_wanted(runs[item])]
    controls = [item for item in items if item in runs and runs[item].declaration.id == CONTROL]
    yield  # pytest applies -k here.
    needs_control = (
        any(item in runs and runs[item].declaration.profile == "teardown" for item in items)
        and not session.pool.subjects["teardown"].is_builtin
    )
    first = [item for item in controls if needs_control or item in items]
    items[:] = [*first, *(item for item in items if item not in first)]


def longest_first(items: Iterable[pytest.Item]) -> list[pytest.Item]:
    """Return the order for workers. It also puts together those that can share a node."""
    return sorted(items, key=_turn)


def _turn(item: pytest.Item) -> int:
    if (run := item.stash.get(SCENARIO_RUN, None)) is None or run.declaration.id == CONTROL:
        return 0
    needs = run.declaration.needs
    return 1 if "own-node" in needs else 2 if "stepping" in needs else 3


@pytest.hookimpl(tryfirst=True)  # Before xdist tells the controller of the order.
def pytest_collection_finish(session: pytest.Session) -> None:
    """Compare what will run with the whole catalogue, however the rest was left out."""
    ours = session.config.stash[SESSION]
    runs = [item.stash[SCENARIO_RUN] for item in session.items if SCENARIO_RUN in item.stash]
    if not runs or session.config.option.collectonly:
        return
    positions: dict[tuple[str, str | None], int] = {}
    for run in runs:
        run.position = positions.setdefault((run.declaration.id, run.flaw), len(positions))
    if hasattr(session.config, "workerinput"):
        session.items[:] = longest_first(session.items)
    applicable = {id for id, declared in ours.catalogue.items() if _applies(declared, ours)}
    ours.plan = WorkerPlan(
        implementation=ours.pool.title(),
        profiles=list(ours.pool.subjects),
        kernel=os.uname().release,
        applicable=len(applicable),
        has_root=ours.pool.has_root,
        selected=len(positions),
        left_out=len(applicable - {id for id, _ in positions}),
    )
