"""`mountgate explore`, as a user runs it."""

import itertools
import json
import shlex
import signal
import subprocess

import jsonschema
import pytest

from mountgate.commands.explore import session
from mountgate.csi import search as calls
from mountgate.mounts.search import traits
from mountgate.plugin import catalogue
from mountgate.run.config import builtin
from tests.commandline import COMMAND, CONTROL, PYTHON, schema


def explore(mountgate, *arguments):
    run = mountgate.with_report("explore", *arguments)
    jsonschema.validate(run.report, schema("explore-report"))
    return run


def judged(run):
    return {effort["example"]: effort["judged"] for effort in run.report["efforts"]}


def test_nothing_is_found_in_the_reference(mountgate, tmp_path):
    run = explore(mountgate, "--seed", 1, "--examples", 66, "--allow-skips")

    assert (run.status, run.report["findings"]) == (0, []), run.text
    # Only disks need xfsprogs, which these tests do without.
    assert {each["examples"] for each in run.report["efforts"] if each["skipped"]} <= {"disk"}
    assert len(judged(run)) == 5
    assert all(judged(run).values())
    assert f"{judged(run)['walk']} walks" in run.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


@pytest.mark.parametrize(
    ("flaw", "profile", "known"),
    [
        ("mounts-read-write", "mounts", "read-only/"),
        ("unlinks-before-linking", "writer", "payloads/update/"),
        ("leaves-root-unresolved", "teardown", "combined/node/"),
        ("keeps-target", "csi", "csi-calls/target-is-removed/"),
    ],
)
def test_flaw_is_found_named_and_saved(mountgate, flaw, profile, known):
    who = ["--sut", f"reference+{flaw}"]
    run = explore(
        mountgate, *who, "--profile", profile, "--seed", 1, "--examples", 16, "--save", "d"
    )

    assert run.status == 1
    assert any(finding["id"].startswith(known) for finding in run.report["findings"]), run.text
    assert all(finding["is_shrunk"] for finding in run.report["findings"])
    saved = ["--scenarios", "d", "-k", "found-"]
    flawed, sound = mountgate.check(*saved, *who), mountgate.check(*saved)
    assert flawed.ids("failed") == sound.ids("passed") == {*sound.results}
    assert len(sound.results) == len(run.report["findings"])


def test_walk_is_shrunk_to_its_fewest_volumes_and_steps(mountgate):
    who = ["--sut", "reference+never-refreshes-subpath", "--profile", "mounts"]
    run = explore(mountgate, *who, "--seed", 1, "--examples", 40)

    (finding,) = (each for each in run.report["findings"] if "live-file" in each["id"])
    verbs = [step.partition("(")[0] for step in finding["steps"]]
    assert verbs == ["walk.start", "walk.update"]
    (manifest,) = finding["manifests"].values()
    assert manifest.count("mountPath") == 1


@pytest.fixture
def unlisted(tmp_path):
    """A node with a fault that no scenario shows: it loses any key that is named `d`."""
    (tmp_path / "driver.py").write_text(
        """
from mountgate.builtin import driver, flaws
from mountgate.builtin.writer.projector import Projector

class LosesKey(Projector):
    def content(self, found):
        return {key: value for key, value in found.content.items() if key != "d"}

flaws.FLAWS["loses-key"] = LosesKey
driver.Builtin(profiles=["mounts"], flaws=["loses-key"])()
"""
    )
    return ["--driver", f"{PYTHON} driver.py", "--seed", 1, "--examples", 8]


def test_new_failure_can_be_listed_in_a_baseline(mountgate, tmp_path, unlisted):
    run = explore(mountgate, *unlisted, "--save", "found")

    (finding,) = run.report["findings"]
    assert (run.status, finding["is_catalogued"]) == (1, False)
    assert f"NEW {finding['id']}" in run.stdout
    repeated = mountgate(
        *shlex.split(finding["repeat"])[1:], "--baseline", "b.json", "--update-baseline"
    )
    assert finding["id"] in json.loads((tmp_path / "b.json").read_text())["failures"], repeated.text

    again = explore(mountgate, *unlisted, "--baseline", "b.json")
    assert (again.status, judged(again)) == (0, judged(run))
    assert f"EXPECTED {finding['id']}" in again.stdout


def test_saved_scenario_is_never_overwritten(mountgate, tmp_path):
    options = ["--teardown-cmd", "true", "--seed", 1, "--save", "found"]
    (finding,) = explore(mountgate, *options).report["findings"]
    (tmp_path / finding["saved"]).write_text("# mine\n")

    again = explore(mountgate, *options)

    assert (finding["id"], again.report["ending"]) == (CONTROL, "exhausted")
    assert (tmp_path / finding["saved"]).read_text() == "# mine\n"


def test_search_goes_on_past_what_the_baseline_lists(mountgate):
    listed = ["--sut", "reference+ignores-items", "--baseline", "b.json"]
    mountgate("check", *listed, "--update-baseline", "-k", "content/items")
    options = [*listed[2:], "--profile", "mounts", "--seed", 1, "--examples", 30]

    only = explore(mountgate, "--sut", "reference+ignores-items", *options)
    both = explore(mountgate, "--sut", "reference+ignores-items+mounts-read-write", *options)

    assert (only.status, both.status, judged(only)) == (0, 1, {"walk": 30}), only.text
    assert [finding["is_expected"] for finding in only.report["findings"]] == [True]


def test_seed_gives_the_same_cases():
    subjects = dict.fromkeys(["mounts", "teardown"], builtin("reference"))

    def drawn(seed):
        for search in session.searches(subjects):
            search.prepare()
            search.pool.close()
            yield [*itertools.islice(search.cases(seed), 20)]

    assert [*drawn(7)] == [*drawn(7)] != [*drawn(8)]


@pytest.mark.parametrize(
    "options",
    [["--examples", 0], ["--teardown-cmd", "no-such-program"], ["--time-limit", 0.001]],
)
def test_nothing_tried_is_inconclusive(mountgate, options):
    run = mountgate("explore", *options)

    assert run.status == 3
    assert "INCONCLUSIVE" in run.stdout


def test_time_limit_ends_an_example_that_hangs(mountgate):
    run = explore(mountgate, "--teardown-cmd", "sleep 1000", "--timeout", 1000, "--time-limit", 1)

    assert (run.status, run.report["ending"]) == (3, "time-limit")


def test_ctrl_c_reports_what_was_found(tmp_path):
    who = ["--sut", "reference+mounts-read-write", "--profile", "mounts", "--seed", "1"]
    command = [*COMMAND, "explore", *who, "--time-limit", "1000", "--save", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as it:
        next(line for line in it.stderr if "1 finding" in line)
        it.send_signal(signal.SIGINT)
        summary = it.stdout.read()

    assert it.returncode == 130
    assert "is writable" in summary
    assert "It was interrupted." in summary
    assert list(tmp_path.glob("test_found_*.py"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--sut", "oc-3.10", "--profile", "csi"], "'csi' is not one of teardown"),
        (["--save", "/dev/null/found"], "cannot make the directory"),
        (["--seed", "x"], "expected a whole number"),
        (["--baseline", "missing.json"], "missing.json"),
    ],
)
def test_wrong_usage(mountgate, options, words):
    run = mountgate("explore", *options)

    assert run.status == 2
    assert words in run.stderr


def test_every_trait_names_a_scenario_that_exists():
    ids = catalogue.load(())
    every = (*traits.TRAITS.values(), *calls.TRAITS.values())
    named = [prefix for each in every for prefix in each.scenario.split()]

    assert named
    assert [prefix for prefix in named if not any(id.startswith(prefix) for id in ids)] == []
