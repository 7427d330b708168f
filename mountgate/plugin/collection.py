"""Choose the scenarios that run, and their order."""

import gc
import os
from collections.abc import Generator
from pathlib import Path
from types import ModuleType

import pytest

from mountgate.plugin import catalogue
from mountgate.plugin.scenario_run import SCENARIO_RUN, ScenarioRun
from mountgate.plugin.session import SESSION, ProcessState, as_usage_error
from mountgate.run import quick
from mountgate.run.run import WorkerPlan
from mountgate.run.simplest import cases
from mountgate.trial.declaration import Declaration, declaration_of, declarations_of
from mountgate.verdict import ruling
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
    items[:] = [item for item in items if item not in runs or _is_chosen(runs[item], session)]
    yield  # pytest applies -k here.
    needs_control = (
        any(item in runs and runs[item].declaration.profile == "teardown" for item in items)
        and not session.pool.subjects["teardown"].is_builtin
    )
    first = [item for item in controls if needs_control or item in items]
    items[:] = [*first, *(item for item in items if item not in first)]


def _is_chosen(run: ScenarioRun, session: ProcessState) -> bool:
    """Apply --lf and --quick. Nothing is known of a user's own scenarios, so --quick keeps them."""
    config, id = session.config, run.declaration.id
    if config.last_failed is not None and id not in config.last_failed:
        return False
    if config.criteria.quick and run.path.resolve().parent == catalogue.SCENARIOS:
        return id in quick.ranks()
    return True


def _simplest(runs: list[ScenarioRun], session: ProcessState) -> list[str]:
    """Whoever keeps a baseline of a simplest case wants to know about the others too."""
    config = session.config
    if config.selfcheck or config.criteria.update_baseline or not config.gives_verdict:
        return []
    return [
        each.id
        for each in (run.declaration for run in runs)
        if each.id in cases.CASES and each.id not in session.baseline.failures
        if cases.can_stop(session.pool.subjects[each.profile], each.profile)
    ]


def _turn(item: pytest.Item, session: ProcessState, simplest: list[str]) -> tuple[int, int]:
    """The simplest go first, then the likeliest to fail, then the longest.

    The last also puts together those that can share a node. Where a node has a real runtime and
    is slow to start, that matters more than an early failure.
    """
    if (run := item.stash.get(SCENARIO_RUN, None)) is None:
        return 0, 1
    declared = run.declaration
    if declared.id == CONTROL or declared.id in simplest:
        return 0, 0
    if declared.id in quick.ranks() and not session.config.selfcheck:
        subject = session.pool.subjects[declared.profile]
        if declared.profile == "teardown" or not subject.cgroups:
            return 1, quick.ranks()[declared.id]
    return 2, 0 if "own-node" in declared.needs else 1 if "stepping" in declared.needs else 2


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
    simplest = _simplest(runs, ours)
    session.items.sort(key=lambda item: _turn(item, ours, simplest))
    applicable = {id for id, declared in ours.catalogue.items() if _applies(declared, ours)}
    levels = {run.position: run.declaration.level for run in runs}
    ours.plan = WorkerPlan(
        implementation=ours.pool.title(),
        profiles=list(ours.pool.subjects),
        kernel=os.uname().release,
        applicable=len(applicable),
        has_root=ours.pool.has_root,
        selected=len(positions),
        left_out=len(applicable - {id for id, _ in positions}),
        required=sum(ruling.is_required(level, ours.config.criteria) for level in levels.values()),
        simplest=simplest,
    )
