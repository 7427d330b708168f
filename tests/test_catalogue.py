"""What must hold of the whole catalogue. tox.ini runs `selfcheck` only in parts."""

import json
import subprocess
import sys

import pytest

from mountgate.builtin.flaws import FLAWS
from mountgate.run.profiles import TABLES

LIST = """
import json
from mountgate.plugin import launch
print(json.dumps([vars(scenario) for scenario in launch.catalogue()]))
"""


@pytest.fixture(scope="module")
def catalogue():
    """The catalogue is collected by pytest, so that is done in a process of its own."""
    return json.loads(subprocess.check_output([sys.executable, "-c", LIST]))


@pytest.fixture
def catches(catalogue):
    return {each["id"]: each["catches"] for each in catalogue}


def test_each_flaw_is_named_by_a_scenario(catches):
    assert {flaw for flaws in catches.values() for flaw in flaws} == FLAWS.keys()


@pytest.mark.parametrize("prefix", TABLES)
def test_each_hazards_own_flaw_is_named_by_a_row_of_its_table(catches, prefix):
    named = {flaw for id, flaws in catches.items() if id.startswith(prefix) for flaw in flaws}

    assert {hazard.flaw for hazard in TABLES[prefix].hazards.values()} <= named


def test_each_csi_rule_names_its_source(catalogue):
    csi = [each for each in catalogue if each["profile"] == "csi"]

    assert csi
    assert not [each["id"] for each in csi if not each["evidence"]]
