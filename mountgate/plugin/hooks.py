"""Start a run in each pytest process, and attach a result to the report of each scenario."""

import contextlib
import pickle
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pytest

from mountgate import interrupts
from mountgate.errors import SetupError
from mountgate.node.kernel import syscalls
from mountgate.plugin import remote
from mountgate.plugin.catalogue import SCENARIOS
from mountgate.plugin.recorder import ATTRIBUTE, Recorder, StandaloneRecorder
from mountgate.plugin.scenario_run import SCENARIO_RUN
from mountgate.plugin.session import SESSION, ProcessState, as_usage_error
from mountgate.run import profiles
from mountgate.run.config import RunConfig
from mountgate.run.run import Run
from mountgate.run.simplest import advice
from mountgate.trial import differences

_ADVICE = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mountgate")
    for options in (each for listed in RunConfig.groups().values() for each in listed):
        for flag, spec in options.table().items():
            group.addoption(flag, **spec)
    group.addoption(
        "--selfcheck",
        action="store_true",
        help="check that each scenario fails on the deliberate bugs that it lists in `catches`",
    )


def _names_scenarios(config: pytest.Config) -> bool:
    start = config.invocation_params.dir
    paths = [Path(start, argument.partition("::")[0]).resolve() for argument in config.args]
    in_clone = config.rootpath.resolve() == SCENARIOS.parent
    return any(
        path.is_relative_to(SCENARIOS) or (in_clone and SCENARIOS.is_relative_to(path))
        for path in paths
    )


def _recorder(config: pytest.Config) -> Recorder | None:
    plugins = config.pluginmanager.get_plugins()
    return next((plugin for plugin in plugins if isinstance(plugin, Recorder)), None)


def _start_recorder(config: pytest.Config) -> Recorder:
    """Make the recorder of plain pytest. The `mountgate` command brings its own."""
    with as_usage_error():
        run = Run(RunConfig.from_parsed(config.option).pinned())
    # A user's conftest.py also loads this plugin for tests that are not scenarios.
    is_wanted = _names_scenarios(config) or run.config != RunConfig(keyword=run.config.keyword)
    recorder = StandaloneRecorder(run, is_wanted)
    if not (config.option.collectonly or config.option.help):
        config.pluginmanager.register(recorder, "mountgate-recorder")
    return recorder


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "declared: set by mountgate's @scenario")
    config.addinivalue_line("markers", "varied: set by mountgate's @variants")
    shared = None
    if (given := getattr(config, "workerinput", None)) is not None:
        run_config = pickle.loads(given["mountgate"])
        if shared := given["mountgate_shared"]:
            syscalls.die_with_parent()  # Left alone, xdist's workers outlive it by seconds.
    else:
        run_config = (_recorder(config) or _start_recorder(config)).run.config
        # In batches, one worker gets all the long scenarios, and has dozens in hand at a stop.
        config.option.maxschedchunk = 1
    config.add_cleanup(interrupts.allow_only_one())
    config.stash[SESSION] = ProcessState(run_config, Path(shared) if shared else None)
    config.add_cleanup(config.stash[SESSION].close)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: Sequence[Any]) -> None:
    if (recorder := _recorder(config)) and recorder.is_wanted:
        remote.prepare(config, specs)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    ours, is_local = node.config.stash[SESSION], node.gateway.spec.popen
    node.workerinput["mountgate"] = pickle.dumps(ours.config)
    node.workerinput["mountgate_shared"] = ours.directory_for_workers if is_local else None


@contextlib.contextmanager
def _ending_the_run(recorder: Recorder) -> Iterator[None]:
    run = recorder.run
    try:
        with as_usage_error():
            yield
    except SetupError as error:
        run.give_up(str(error))
        run.notes += getattr(error, "__notes__", ())
        said = run.shown("\n".join((str(error), *run.notes)), may_be_cut=True)
        pytest.exit(said, recorder.finish())


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Before any worker starts, make sure that the scenarios load and that a sandbox starts."""
    config, ours = session.config, session.config.stash[SESSION]
    if (recorder := _recorder(config)) is None or not recorder.is_wanted:
        return
    run = recorder.run
    run.catalogue = ours.catalogue
    if config.option.collectonly or any(tx != "popen" for tx in config.getoption("tx", [])):
        return
    with _ending_the_run(recorder):
        run.implementation = ours.pool.title(greeted=False)
        ours.pool.try_sandbox()
        run.implementation = ours.pool.title()
        profiles.try_out(ours.pool)


def pytest_collection_finish(session: pytest.Session) -> None:
    """Only the selection tells whether a kubelet will be started, or just its kubeadm."""
    if (recorder := _recorder(session.config)) and not session.config.option.collectonly:
        runs = [item.stash[SCENARIO_RUN] for item in session.items if SCENARIO_RUN in item.stash]
        if selected := {run.declaration.profile for run in runs}:
            with _ending_the_run(recorder):
                session.config.stash[SESSION].pool.try_host(selected)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if SCENARIO_RUN not in item.stash:
        return
    item.config.stash[SCENARIO_RUN] = item.stash[SCENARIO_RUN]
    item.stash[SCENARIO_RUN].secret_values = item.config.stash[SESSION].config.secret_values
    # pytest's rewriting keeps the asserts of our own files. A user's may be in any module.
    is_rewritten = "@pytest_ar" in vars(getattr(item, "module", item))
    if sys.flags.optimize and not (is_rewritten and item.path.resolve().parent == SCENARIOS):
        raise SetupError("Python's -O removes assert statements. Run it without -O.")
    if "trial" not in getattr(item, "fixturenames", ()):
        raise SetupError(
            "The scenario judges nothing, since it takes no fixture such as `node` or `dead_node`."
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    run = item.stash.get(SCENARIO_RUN, None)
    with run.trial.judged() if run and run.trial else contextlib.nullcontext():
        yield


def pytest_assertrepr_compare(
    config: pytest.Config, op: str, left: object, right: object
) -> list[str] | None:
    if SCENARIO_RUN in config.stash and (violation := differences.explain(op, left, right)):
        config.stash[SCENARIO_RUN].explanation = violation
        return [str(violation)]
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    if (run := item.stash.get(SCENARIO_RUN, None)) is None:
        return (yield)
    run.end_phase(call)
    report = yield
    ours = item.config.stash[SESSION]
    if ours.plan and (record := run.record(ours.config, ours.plan)):
        result = record.result
        has_failed = result.is_failure or result.outcome == "error"
        if has_failed and result.id in ours.plan.simplest and not run.questions:
            if _ADVICE not in item.stash:
                assert isinstance(item, pytest.Function)
                item.stash[_ADVICE] = advice.note(result, run.trial, ours.config, item.function)
            record.advice = item.stash[_ADVICE]
        setattr(report, ATTRIBUTE, msgspec.to_builtins(record))
        if call.when == "call" and record.result.is_failure:
            report.outcome = "failed"  # Even if this attempt passed, or is marked xfail.
        if report.failed:
            report.longrepr = f"{record.result.id}: {record.result.message}"
    return report
