"""However pytest is started, it gives no verdict that `check` would not."""

import os
import sys

import pytest

from tests.commandline import TOP, Mountgate

FAULTY = ["--sut", "reference+leaves-dangling-links", "-k", "removed-key-disappears/secret"]
PYTEST = Mountgate(TOP, (sys.executable, "-m", "pytest"))


@pytest.mark.parametrize(("mode", "status"), [("plain", 3), ("rewrite", 1)])
def test_optimised_python_is_never_green(mode, status):
    optimised = Mountgate(TOP, (sys.executable, "-B", "-O", "-m", "pytest"))

    run = optimised("scenarios", f"--assert={mode}", *FAULTY)

    assert run.status == status
    assert ("without -O" in run.stdout) == (mode == "plain")


@pytest.mark.parametrize(
    "selection",
    [
        ["scenarios/test_control.py"],
        ["scenarios/test_control.py", "-n", 2],
        ["scenarios/test_honesty.py::test_retry_finishes"],
        ["scenarios", "--ignore-glob=*_[ct]o[mo]*", "--deselect=scenarios/test_data_loss.py"],
        ["scenarios", "-o", "python_functions=test_idle_tmpfs*"],
    ],
)
def test_any_subset_is_marked(selection):
    run = PYTEST(*selection, "--sut", "kubeadm-1.12")

    assert " (a subset) kubeadm-1.12" in run.stdout


def test_whole_catalogue_is_not_marked():
    run = PYTEST("scenarios", "--writer-cmd=sleep 600", "--timeout=0.5")

    assert "REJECTED sleep 600:" in run.stdout


RERUN = """
import pytest
from _pytest.runner import runtestprotocol
from mountgate.plugin.session import SESSION
from mountgate.run.config import builtin

@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    subjects = item.config.stash[SESSION].pool.subjects
    runtestprotocol(item, log={log}, nextitem=nextitem)
    subjects["writer"] = builtin("reference", "writer", subjects["writer"].surroundings)
    runtestprotocol(item, nextitem=nextitem)
    return True
"""


@pytest.mark.parametrize("log", [True, False])
def test_rerun_that_passes_hides_no_failure(tmp_path, log):
    (tmp_path / "rerun.py").write_text(RERUN.format(log=log))

    run = PYTEST("scenarios", "-p", "rerun", *FAULTY, env=os.environ | {"PYTHONPATH": tmp_path})

    assert run.status == 1
    assert "1 of 1 required scenario failed" in run.stdout


@pytest.mark.parametrize("option", ["--setup-only", "--setup-plan"])
def test_run_without_the_scenarios_bodies_is_inconclusive(option):
    assert PYTEST("scenarios", option, *FAULTY).status == 3
