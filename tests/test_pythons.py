"""Other Pythons, from conda-forge, and the oldest libraries that pyproject.toml allows."""

import gzip
import json
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement

from mountgate.kube.kubelet import conda
from tests.commandline import TOP, Mountgate
from tests.image_archives import docker_save
from tests.installing import install, wheel
from tests.test_replay_findings import one
from tests.test_replay_images import CONFIG, LAYERS

pytestmark = pytest.mark.pythons

ONE_POD = "inner-volume-survives-syncs"
SPAN = (
    f"{ONE_POD} or fs-group-grants or retry-finishes or node/00 or update/001"
    " or values-are-never-partial/secret or comes-and-goes-with-its-pod or disk/003"
)


def lowest_bounds():
    project = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for needed in map(Requirement, project["dependencies"] + extras["csi"] + extras["kubernetes"]):
        (lowest,) = (each.version for each in needed.specifier if each.operator == ">=")
        yield f"{needed.name}=={lowest}"


def assert_every_command_works(mountgate):
    accepted = mountgate.check("-k", SPAN, "-n", 2, "--html", "page.html", "--junit", "junit.xml")
    assert (accepted.status, accepted.ids("passed")) == (0, {*accepted.results}), accepted.text
    assert mountgate.check("-k", ONE_POD, "--sut", "kubelet-1.9").status == 1
    (mountgate.directory / "a.tar").write_bytes(
        docker_save("a", [*map(gzip.compress, LAYERS)], CONFIG)
    )
    (mountgate.directory / "on-a-file.yaml").write_text(json.dumps(one("work /etc/zone")))
    for status, arguments in [
        (0, ["reproduce"]),
        (0, ["doctor"]),
        (0, ["compare", "report.json"]),
        (0, ["explore", "--examples", 4, "--seed", 1]),
        (1, ["replay", TOP / "examples/manifests/missing-key.yaml"]),
        (1, ["replay", "on-a-file.yaml", "--images", "a.tar"]),
        (2, ["check", "--kubernetes", "1.3"]),  # It has asked conda-forge what there is.
    ]:
        run = mountgate(*arguments)
        assert run.status == status, run.text


def test_lowest_bounds(tmp_path):
    (tmp_path / "lowest.txt").write_text("\n".join(lowest_bounds()))
    constraints = f"--constraint={tmp_path}/lowest.txt"
    command = install(tmp_path, f"{wheel(tmp_path)}[csi,kubernetes]", constraints)

    assert_every_command_works(Mountgate(tmp_path, (command,)))
    download = f"from {conda.__name__} import environment; environment('small', ['tzdata'])"
    subprocess.run(
        ["env", "MOUNTGATE_CACHE=cache", "venv/bin/python", "-c", download],
        cwd=tmp_path,
        check=True,
    )
    assert (tmp_path / "cache/conda/small/share/zoneinfo").exists()


def newest():
    released = (each for each in conda.versions("python") if each.replace(".", "").isdecimal())
    return max(released, key=lambda version: [*map(int, version.split("."))])


@pytest.mark.parametrize("version", ["3.12.3", "newest"])
def test_other_python(tmp_path, version):
    version = newest() if version == "newest" else version
    python = conda.environment(f"python-{version}", [f"python =={version}"]) / "bin/python3"
    if version == "3.12.3":  # This build is here for what it lacks.
        subprocess.run([python, "-c", "import os; assert not hasattr(os, 'O_PATH')"], check=True)
    command = install(tmp_path, f"{wheel(tmp_path)}[csi,kubernetes]", python=python)

    assert_every_command_works(Mountgate(tmp_path, (command,)))
