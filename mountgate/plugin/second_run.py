"""Run a scenario that has failed once more, as an examination."""

from collections.abc import Generator

import pytest
from _pytest.runner import runtestprotocol

from mountgate.plugin.scenario_run import SCENARIO_RUN, ScenarioRun
from mountgate.plugin.session import SESSION, ProcessState
from mountgate.trial.examination import Examination, Questions


def _questions(run: ScenarioRun, session: ProcessState) -> Questions | None:
    result, config = run.worst, session.config
    if result is None or result.outcome != "failed":
        return None
    if result.cause == "timeout" and not result.harm:  # It would only take as long again.
        return None
    if session.baseline.applied(result).outcome == "expected-failure":
        return None
    # A teardown's node is cheap, and what became of an unmount is as telling there as harm is.
    has_left_mounts = result.profile == "teardown" and result.mounts and not config.selfcheck
    questions = Questions(bool(result.harm or has_left_mounts), bool(config.outputs.reproducers))
    return questions if any(questions) else None


def _repeated(
    item: pytest.Item, nextitem: pytest.Item | None, run: ScenarioRun, questions: Questions
) -> Examination | None:
    second = item.stash[SCENARIO_RUN] = run.again(questions)
    try:
        vars(item)["_request"] = False  # pytest then sets up new fixtures.
        runtestprotocol(item, log=False, nextitem=nextitem)
    finally:
        item.stash[SCENARIO_RUN] = item.config.stash[SCENARIO_RUN] = run
    is_same = second.worst and run.worst and second.worst.harm[:1] == run.worst.harm[:1]
    return second.examination if is_same else None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None]:
    yield  # Its nodes are gone after this.
    run = item.stash.get(SCENARIO_RUN, None)
    if not run or run.questions or not run.trial:
        return
    if questions := _questions(run, item.config.stash[SESSION]):
        if run.trial.smallest_case:
            run.examination = run.trial.examine_smallest_case(questions)
        else:
            run.examination = _repeated(item, nextitem, run, questions)
