"""What was released keeps working. Each directory of released/ was written by that commit."""

import csv
import html
import inspect
import itertools
import json
import operator
import re
import shutil
import subprocess
import sys

import jsonschema
import msgspec
import pytest
import yaml

from mountgate import harness
from mountgate.commands.explore.report import ExploreReport
from mountgate.commands.matrix import rows
from mountgate.commands.replay.findings import ReplayReport
from mountgate.teardown.hazards import Hazards
from mountgate.verdict import stored_reports
from mountgate.writer.hazards import Update
from tests.commandline import CONTROL, TOP, schema

FIRST, SECOND = (TOP / "tests" / "released" / commit for commit in ("277d25a", "f5e8880"))
INTERFACES = {each: json.loads((each / "interface.json").read_text()) for each in (FIRST, SECOND)}
OUTCOMES = list(csv.DictReader((FIRST / "outcomes.tsv").read_text().splitlines(), delimiter="\t"))
MODELS = list(OUTCOMES[0])[2:]
REPORTS = [FIRST / "report.json", FIRST / "matrix-report.json"]
REPORTS += [SECOND / f"{kind}report.json" for kind in ("", "rejecting-", "matrix-")]
MANIFESTS = ["hidden-key.yaml", "stale-subpath.yaml"]

every_release = pytest.mark.parametrize("release", INTERFACES, ids=lambda path: path.name)


def read(path):
    return json.loads(path.read_text())


def lost(stored, now, place="$"):
    """Yield where `now` lacks something that is stored. It may have further fields."""
    if isinstance(stored, dict) and isinstance(now, dict):
        for key, value in stored.items():
            if value or key in now:
                yield from lost(value, now.get(key), f"{place}.{key}")
    elif isinstance(stored, list) and len(stored) == len(now or ()):
        for index, value in enumerate(stored):
            yield from lost(value, now[index], f"{place}[{index}]")
    elif stored != now:
        yield place


def unannounced(gone):
    """Return the names for which CHANGELOG.md has no upgrade step."""
    changelog = (TOP / "CHANGELOG.md").read_text()
    return [name for name in gone if f"`{name}`" not in changelog]


def is_offered(name):
    """Tell whether the harness has a name, which may be an attribute that only instances have."""
    owner, _, member = name.rpartition(".")
    if not owner:
        return hasattr(harness, name)
    kind = getattr(harness, owner, object)
    ours = [each for each in kind.__mro__ if each.__module__.startswith("mountgate")]
    return hasattr(kind, member) or any(
        member in inspect.get_annotations(each)
        or re.search(rf"self\.{member}\b[^\n(]*=", inspect.getsource(each))
        for each in ours
    )


@pytest.mark.parametrize("command", INTERFACES[SECOND]["flags"])
def test_flags_stay(mountgate, command):
    run = mountgate(command, "--help")

    offered = re.findall(r"^  (?:(-[a-z]), )?(--?[a-z-]+)", run.stdout, re.MULTILINE)
    released = {flag for each in INTERFACES.values() for flag in each["flags"].get(command, ())}
    assert (run.status, released - {*itertools.chain(*offered)}) == (0, set())


@every_release
def test_harness_names_stay_unless_the_changelog_tells_of_their_end(release):
    gone = [name for name in INTERFACES[release]["harness"] if not is_offered(name)]

    assert unannounced(gone) == []


def parameters(name):
    signature = inspect.signature(operator.attrgetter(name)(harness))
    return [each for each in signature.parameters if each != "self"]


@every_release
def test_parameters_stay(release):
    pinned = INTERFACES[release]["harness"]
    released = {name: old for name, old in pinned.items() if old is not None and is_offered(name)}

    assert "scenario" in released
    assert {name: parameters(name)[: len(old)] for name, old in released.items()} == released


@every_release
def test_flaws_stay(mountgate, release):
    listed = [line.split()[0] for line in mountgate("list", "--flaws").stdout.splitlines()]

    assert {*INTERFACES[release]["flaws"]} - {*listed} == set()


def test_hazards_stay():
    released = INTERFACES[SECOND]["hazards"]

    assert {*released["dead nodes"]} - Hazards.hazards.keys() == set()
    assert {*released["updates"]} - Update.hazards.keys() == set()


def test_fixtures_stay_unless_the_changelog_tells_of_their_end():
    command = [sys.executable, "-m", "pytest", "--fixtures", "scenarios/test_control.py"]
    listed = subprocess.check_output(command, cwd=TOP, text=True)

    released = {name for each in INTERFACES.values() for name in each["fixtures"]}
    assert unannounced(released - {*re.findall(r"(?m)^(\w+) -- ", listed)}) == []


def test_scenario_ids_stay(mountgate):
    listed = {line.split()[0] for line in mountgate("list").stdout.splitlines()}

    assert {*(SECOND / "ids.txt").read_text().split()} - listed == set()


@pytest.mark.whole
@pytest.mark.parametrize("model", MODELS)
def test_every_id_keeps_its_level_and_outcome(mountgate, model):
    released = {row["id"]: (row["level"], row[model]) for row in OUTCOMES if row[model] != "-"}

    run = mountgate.check("--sut", model, "-n", 0, "--cycles", 3, "-k", " or ".join(released))

    now = {
        id: (result["level"], "data-loss" if result["data_loss"] else result["outcome"])
        for id, result in run.results.items()
    }
    assert {id: now.get(id) for id in released} == released


def under_baseline(mountgate, listed, *options):
    return mountgate.check(
        *("--sut", "kubeadm-1.12", "--level", "strict", "--baseline", "baseline.json"),
        *("-k", " or ".join(listed), *options),
    )


def test_baseline_still_excuses_what_it_lists(mountgate, tmp_path):
    shutil.copy(SECOND / "baseline.json", tmp_path)
    listed = read(SECOND / "baseline.json")["failures"]

    run = under_baseline(mountgate, listed)

    assert (run.status, run.ids("expected-failure")) == (0, {*listed})


def test_baseline_of_format_1_excuses_harm_only_once_it_is_updated(mountgate, tmp_path):
    shutil.copy(FIRST / "baseline.json", tmp_path)
    listed = read(FIRST / "baseline.json")["failures"]

    before = under_baseline(mountgate, listed)
    after = under_baseline(mountgate, listed, "--update-baseline")

    harmful = {id for id, result in before.results.items() if result["harm"]}
    assert harmful
    assert (before.status, before.ids("expected-failure")) == (1, listed.keys() - harmful)
    assert (after.status, after.ids("expected-failure")) == (0, {*listed})
    entries = read(tmp_path / "baseline.json")["failures"]
    assert {id: entry["reason"] for id, entry in entries.items()} == listed


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_report_opens_whole_with_the_verdict_that_it_had(mountgate, tmp_path, path):
    stored = read(path)
    report = stored["rows"][0]["report"] if "rows" in stored else stored

    run = mountgate("compare", path, "--html", "page.html")

    assert run.status == 0
    assert ["verdict", report["verdict"]] in map(str.split, run.stdout.splitlines())
    page = html.unescape((tmp_path / "page.html").read_text())
    assert report["reason"] in page
    assert "group grave" in page
    assert report["results"]
    for result in report["results"]:
        assert result["id"] in run.stdout
        assert result["message"] in page
        result.pop("harm_decides", None)  # All harm decides now, and `effect` has what came of it.
    ((_, loaded),) = stored_reports.load(str(path))
    assert [*lost(report, msgspec.to_builtins(loaded))] == []


@pytest.mark.parametrize(
    ("name", "kind"), [("explore-report", ExploreReport), ("replay-report", ReplayReport)]
)
def test_report_that_no_command_reads_still_fits(name, kind):
    stored = read(SECOND / f"{name}.json")

    jsonschema.validate(stored, schema(name))
    assert [*lost(stored, msgspec.to_builtins(msgspec.convert(stored, kind)))] == []


def test_new_report_fits_the_released_schemas(mountgate):
    run = mountgate.check("--sut", "kubeadm-1.12", "-k", f"{CONTROL} or busy-secret")

    for release in INTERFACES:
        jsonschema.validate(run.report, read(release / "report-schema.json"))


def test_new_report_of_a_search_fits_the_released_schema(mountgate):
    run = mountgate.with_report("explore", "--teardown-cmd", "true", "--examples", 1)

    jsonschema.validate(run.report, read(SECOND / "explore-report-schema.json"))


def test_replay_finds_what_it_found_and_its_baseline_still_accepts_that(mountgate, tmp_path):
    for name in (*MANIFESTS, "replay-baseline.json"):
        shutil.copy(SECOND / name, tmp_path)

    bare = mountgate.with_report("replay", *MANIFESTS)
    listed = mountgate(
        "replay", *MANIFESTS, "--baseline", "replay-baseline.json", "--fail-on-warning"
    )

    jsonschema.validate(bare.report, read(SECOND / "replay-report-schema.json"))
    now, stored = (
        [(each["file"], each["line"], each["kind"]) for each in report["findings"]]
        for report in (bare.report, read(SECOND / "replay-report.json"))
    )
    assert (bare.status, now) == (1, stored)
    assert (listed.status, "2 accepted" in listed.stdout) == (0, True)


def test_saved_scenarios_pass_and_still_catch_their_flaws(mountgate):
    saved = ["--scenarios", SECOND / "found", "-k", "found-", "-n", 0]
    flaws = {
        "mounts": "never-refreshes-subpath",
        "writer": "unlinks-before-linking",
        "teardown": "leaves-root-unresolved",
        "csi": "keeps-target",
    }

    sound = mountgate.check(*saved)
    flawed = mountgate.check(*saved, "--sut", "+".join(["reference", *flaws.values()]))

    assert sorted(sound.results[id]["profile"] for id in sound.ids("passed")) == sorted(flaws)
    assert flawed.ids("failed") == sound.ids("passed")


@every_release
def test_matrix_file_opens_whole(release):
    stored = yaml.safe_load((release / "matrix.yaml").read_text())["rows"]

    loaded = rows.load(str(release / "matrix.yaml"))

    assert [*lost(stored, msgspec.to_builtins(loaded))] == []
    assert loaded["centos-7.8-detaches"].sysctl == {"fs.may_detach_mounts": 1}
