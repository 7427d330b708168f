"""A new profile is one package, and one line in run/profiles.py. tests/toy is such a package."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.commandline import TOP

CAREFUL = 'find "$KUBELET_ROOT/cache" -maxdepth 1 -type f -delete'
MISSES_DOT_FILES = 'rm -f "$KUBELET_ROOT"/cache/*'
CROSSES_MOUNTS = 'rm -rf "$KUBELET_ROOT/cache"'
BIND = "somebody's directory that is mounted in the cache"


@pytest.fixture(scope="module")
def with_toy(tmp_path_factory):
    """Return what runs a copy of mountgate that has the toy, and gives its status and report."""
    clone = tmp_path_factory.mktemp("clone")
    for name in ("mountgate", "fixtures", "scenarios", "conftest.py", "tox.ini"):
        (shutil.copytree if (TOP / name).is_dir() else shutil.copy)(TOP / name, clone / name)
    shutil.copytree(TOP / "tests" / "toy", clone / "mountgate" / "toy")
    listing = clone / "mountgate" / "run" / "profiles.py"
    line = '    "mountgate.csi",\n'
    listing.write_text(listing.read_text().replace(line, f'{line}    "mountgate.toy",\n'))

    def run(*arguments):
        command = [sys.executable, "-m", "mountgate", *arguments, "--json", "-"]
        environment = os.environ | {"PYTHONPATH": str(clone)}
        done = subprocess.run(command, cwd=clone, env=environment, capture_output=True)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    return run


def failures(report):
    return {r["id"]: (r["harm"], r["hazards"]) for r in report["results"] if r["effect"]}


def test_sound_subject_is_accepted(with_toy):
    status, report = with_toy("check", "--cleaner-cmd", CAREFUL)

    assert (status, report["profiles"]) == (0, ["toy"])
    assert [result["outcome"] for result in report["results"]] == ["passed", "passed"]


def test_broken_rule_is_shrunk_to_its_cause(with_toy):
    status, report = with_toy("check", "--cleaner-cmd", MISSES_DOT_FILES)

    assert status == 1
    assert failures(report) == {
        "caches/is-emptied/both": ([], ["a file whose name starts with a dot"])
    }


def test_harm_is_found_after_a_crash(with_toy):
    status, report = with_toy("check", "--cleaner-cmd", f"{CROSSES_MOUNTS}; kill -9 $$")

    assert status == 1
    assert failures(report)["caches/is-emptied/both"] == (["data-loss"], [BIND])


def test_it_can_be_searched(with_toy):
    options = ["--cleaner-cmd", CROSSES_MOUNTS, "--seed", "1", "--examples", "4"]
    status, report = with_toy("explore", *options)

    assert status == 1
    assert [(each["harm"], each["cause"]) for each in report["findings"]] == [
        (["data-loss"], [BIND])
    ]
