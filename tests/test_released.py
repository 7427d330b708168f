"""What was released keeps working. Each directory of released/ was written by that commit."""

import csv
import inspect
import json
import operator
import re
import shutil

import jsonschema
import pytest

from mountgate import harness
from mountgate.matrix import rows
from tests.commandline import CONTROL, TOP

RELEASE = TOP / "tests" / "released" / "277d25a"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
OUTCOMES = list(csv.DictReader((RELEASE / "outcomes.tsv").read_text().splitlines(), delimiter="\t"))
MODELS = list(OUTCOMES[0])[2:]


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_flags_stay(mountgate, command):
    offered = re.findall(r"^  (--?[a-z-]+)", mountgate(command, "--help").stdout, re.MULTILINE)

    assert {*INTERFACE["flags"][command]} <= {*offered}


def test_harness_names_and_their_parameters_stay():
    for name, released in INTERFACE["harness"].items():
        found = operator.attrgetter(name)(harness)
        if released is not None:
            now = [each for each in inspect.signature(found).parameters if each != "self"]
            assert now[: len(released)] == released, name


def test_flaws_stay(mountgate):
    listed = [line.split()[0] for line in mountgate("list", "--flaws").stdout.splitlines()]

    assert {*INTERFACE["flaws"]} <= {*listed}


@pytest.mark.parametrize("model", MODELS)
def test_every_id_keeps_its_level_and_outcome(mountgate, model):
    released = {row["id"]: (row["level"], row[model]) for row in OUTCOMES if row[model] != "-"}

    run = mountgate.check("--sut", model, "-n", 0, "--cycles", 3, "-k", " or ".join(released))

    now = {
        id: (result["level"], "data-loss" if result["data_loss"] else result["outcome"])
        for id, result in run.results.items()
    }
    assert {id: now.get(id) for id in released} == released


def test_baseline_still_excuses_what_it_lists(mountgate, tmp_path):
    shutil.copy(RELEASE / "baseline.json", tmp_path)
    listed = json.loads((RELEASE / "baseline.json").read_text())["failures"]

    run = mountgate.check(
        *("--sut", "kubeadm-1.12", "--level", "strict", "--baseline", "baseline.json"),
        *("-k", " or ".join(listed)),
    )

    assert (run.status, run.ids("expected-failure")) == (0, {*listed})


@pytest.mark.parametrize("name", ["report.json", "matrix-report.json"])
def test_report_opens_whole(mountgate, tmp_path, name):
    stored = json.loads((RELEASE / name).read_text())
    report = stored["rows"][0]["report"] if "rows" in stored else stored

    run = mountgate("compare", RELEASE / name, "--html", "page.html")

    assert run.status == 0
    page = (tmp_path / "page.html").read_text()
    assert report["reason"] in page
    assert "group grave" in page
    for result in report["results"]:
        assert result["id"] in run.stdout
        assert result["message"] in page


def test_new_report_fits_the_released_schema(mountgate):
    run = mountgate.check("--sut", "kubeadm-1.12", "-k", f"{CONTROL} or busy-secret")

    jsonschema.validate(run.report, json.loads((RELEASE / "report-schema.json").read_text()))


def test_matrix_file_opens_whole():
    loaded = rows.load(str(RELEASE / "matrix.yaml"))

    assert len(loaded) == 9
    assert loaded["centos-7.8-detaches"].sysctl == {"fs.may_detach_mounts": 1}
