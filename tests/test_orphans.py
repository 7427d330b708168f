"""Orphans meet every hazard of a dead node, and a failure among many is reduced to its cause."""

import pytest

from mountgate.teardown.hazards import Hazards
from scenarios import test_orphans as suite
from tests.commandline import PYTHON
from tools.extend_table import NODES

HAZARDS = Hazards.hazards

DELETES_AND_THEN = """
import os, shutil, signal, sys
from mountgate.builtin.driver import Builtin

class Broken(Builtin):
    has_stopped = False

    def stop_node(self, request):
        self.has_stopped = True
        return super().stop_node(request)

    def answer(self, request):
        if not self.has_stopped or request.verb != sys.argv[1]:
            return super().answer(request)
        shutil.rmtree(self._node.root / "pods", ignore_errors=True)
        if sys.argv[2] == "crash":
            os.abort()
        if sys.argv[2] == "hang":
            signal.pause()
        return "nonsense"

Broken()()
"""


def test_orphans_meet_every_hazard_of_a_dead_node():
    nodes = [row.value for row in suite.NODES.values()]
    met = {name for node in nodes for each in (node.hazards, *node.orphans) for name in each}
    met |= {*suite.HAZARDS["in-empty-dir"].value}

    assert met == HAZARDS.keys()
    assert sum(len(node.orphans) for node in nodes) > len(NODES.rows()) / 2


def test_failure_among_many_orphans_is_reduced_to_its_cause(mountgate):
    row = "orphans/every-hazard/linked-root"

    run = mountgate.check("--sut", "reference+unmounts-orphans-once", "-k", row)

    assert (run.status, run.results[row]["harm"]) == (1, ["data-loss"])
    assert run.results[row]["hazards"] == [HAZARDS["twice"].phrase]


@pytest.mark.parametrize(
    ("row", "verb", "ending"),
    [
        ("clean-up-is-safe/idle", "start-node", "crash"),
        ("clean-up-is-safe/idle", "sync", "hang"),
        ("clean-up-is-safe/idle", "sync", "nonsense"),
        ("every-hazard/plain-root", "sync", "crash"),
    ],
)
def test_loss_is_found_however_the_clean_up_ends(mountgate, tmp_path, row, verb, ending):
    (tmp_path / "broken.py").write_text(DELETES_AND_THEN)
    driver = f"{PYTHON} broken.py {verb} {ending}"
    timeout = ["--timeout", 4] if ending == "hang" else []

    run = mountgate.check("--driver", driver, "-k", row, *timeout)

    assert (run.status, run.results[f"orphans/{row}"]["harm"]) == (1, ["data-loss"])


def test_node_that_removes_only_its_own_pods_is_not_asked_to_finish(mountgate, tmp_path):
    (tmp_path / "modest.py").write_text(
        "from mountgate.builtin.driver import Agent, Builtin\n"
        "every = Agent.known_pods\n"
        "Agent.known_pods = lambda self: {p for p in every(self) if '-0000-4000-' not in p}\n"
        "Builtin()()\n"
    )
    row = "orphans/clean-up-finishes/stat-fails"

    run = mountgate.check("--driver", f"{PYTHON} modest.py", "-k", f"{row} or safe/idle")

    assert (run.status, run.results[row]["outcome"]) == (0, "unsupported")
