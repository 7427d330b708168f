"""mountgate as users get it: through ./run, from a wheel, and from git."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.commandline import TOP, Mountgate
from tests.installing import checkout, install, wheel

pytestmark = pytest.mark.packaging

SPAN = "inner-volume-survives-syncs or touch-in-secret or retry-finishes"


def test_wheel_works_from_any_directory(tmp_path):
    built = wheel(tmp_path)
    names = zipfile.ZipFile(built).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"mountgate"}
    assert not [name for name in names if name.endswith(".pyc")]
    command = install(tmp_path, built)
    elsewhere = tmp_path / "a project"
    (elsewhere / "fixtures").mkdir(parents=True)
    for decoy in ("conftest.py", "fixtures/__init__.py"):
        (elsewhere / decoy).write_text("raise SystemExit('not ours')")
    mountgate = Mountgate(elsewhere, (command,))

    assert mountgate.check("-k", SPAN, "-n", 2).status == 0
    assert mountgate.check("-k", SPAN, "--sut", "kubelet-1.9", "--html", "page.html").status == 1
    assert mountgate("reproduce").status == 0
    without_extra = mountgate.check("-k", "touch-in-secret or old-socket")
    assert without_extra.status == 3
    assert "pip install grpclib protobuf" in without_extra.report["reason"]
    assert "needs mountgate's `csi` extra" in mountgate("check", "--csi-cmd", "true").text

    theirs = shutil.copytree(TOP / "examples/scenarios", tmp_path / "theirs" / "volumes")
    (theirs.parent / "conftest.py").write_text('pytest_plugins = ["mountgate.plugin"]')
    plain = Mountgate(theirs.parent, (os.path.join(os.path.dirname(command), "pytest"),))
    assert mountgate.check("--scenarios", theirs, "-k", "rotation").status == 0
    assert (plain().status, plain("--sut=reference+leaves-dangling-links").status) == (0, 1)


def test_install_from_git_url(tmp_path):
    command = install(tmp_path, f"git+file://{checkout(tmp_path)}")

    assert Mountgate(tmp_path, (command,)).check("-k", SPAN).status == 0


def test_run_sets_up_under_sudo_and_writes_nothing_to_the_clone(tmp_path):
    clone = checkout(tmp_path)
    environment = os.environ | {
        "MOUNTGATE_CACHE": str(tmp_path / "cache"),
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    }
    # As a user of Debian 13 has it, and as sudo-rs leaves it.
    run = Mountgate(clone, ("sh", "-c", 'umask 002 && exec ./run "$@"', "sh"))

    first, second = run("reproduce", env=environment), run("check", "-k", SPAN, env=environment)

    assert (first.status, second.status) == (0, 0), first.text + second.text
    assert ("setting up" in first.stderr, "setting up" in second.stderr) == (True, False)
    assert run("test", "-e", "tests", "--notest", env=environment).status == 0
    assert subprocess.check_output(["git", "status", "--porcelain", "--ignored"], cwd=clone) == b""


def test_run_finds_a_python_in_the_tool_cache_where_the_default_is_too_old(tmp_path):
    for tool in (
        "cksum",
        "cmp",
        "cut",
        "dirname",
        "getent",
        "id",
        "mkdir",
        "stat",
        "tail",
        "uname",
    ):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (tmp_path / "python3").symlink_to(shutil.which("false"))
    (cached := tmp_path / "tools/Python/3.12.0/x64/bin").mkdir(parents=True)
    (cached / "python3").write_text('#!/bin/sh\n[ "$1" = -c ] || { echo "chosen: $0"; exit 1; }')
    (cached / "python3").chmod(0o755)
    environment = dict.fromkeys(("PATH", "HOME", "MOUNTGATE_CACHE"), str(tmp_path))
    environment |= {"SUDO_USER": "nobody", "RUNNER_TOOL_CACHE": str(tmp_path / "tools")}

    assert f"chosen: {cached}/python3" in Mountgate(TOP, ("./run",))("list", env=environment).stderr


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"MOUNTGATE_PYTHON": shutil.which("false")}, "Python 3.11 or later is needed"),
        pytest.param(
            {"MOUNTGATE_PYTHON": sys.executable, "CC": "no-such-compiler"},
            "needs a C compiler",
            marks=pytest.mark.skipif(sys.version_info >= (3, 12), reason="only 3.11 needs one"),
        ),
    ],
)
def test_run_names_what_is_missing(tmp_path, variables, cause):
    environment = os.environ | variables | {"MOUNTGATE_CACHE": str(tmp_path)}
    run = Mountgate(TOP, ("./run",))("list", env=environment)

    assert run.status == 3
    assert cause in run.stderr
