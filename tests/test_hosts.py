"""Hosts unlike this one, as far as a test can make them up."""

import os
import shutil
from pathlib import Path

import pytest

from mountgate import programs
from mountgate.kube.kubelet.host import Host
from mountgate.kube.kubelet.releases import Build
from mountgate.plugin.workers import Capacity
from mountgate.trial.subject import Appetite
from tests.commandline import CONTROL, TEARDOWN, after, needs_root


@needs_root
@pytest.mark.parametrize("flag", ["noatime", "strictatime,nodiratime"])
def test_without_root_where_proc_has_other_flags(tmp_path, flag):
    script = f"""
        mount -o remount,bind,{flag} /proc
        mount -o remount,bind,{flag} /sys
        exec setpriv --bounding-set -sys_admin "$@"
    """
    mountgate = after(script, tmp_path)

    assert "rootless" in mountgate("doctor").stdout
    assert mountgate.check("-k", "touch-in-secret").status == 0


@needs_root
def test_root_in_a_user_namespace_reads_another_users_home(tmp_path):
    """As in a container that lacks CAP_SYS_ADMIN, and is given a user's private directory."""
    (home := tmp_path / "home").mkdir(mode=0o700)
    shutil.copy(TEARDOWN, home / "teardown.sh")
    os.chown(home, 1000, 1000)
    mountgate = after('exec setpriv --bounding-set -sys_admin "$@"', tmp_path)

    run = mountgate.check("--teardown-cmd", "home/teardown.sh", "-k", CONTROL)

    assert run.status == 0, run.text


@needs_root
def test_tools_that_are_scripts(tmp_path):
    """As in the package coreutils-single."""
    real = os.path.realpath("/bin/sh")
    interpreter = shutil.copy(real, tmp_path / "interpreter")
    (tmp_path / "script").write_text(f'#!{interpreter}\nexec {interpreter} "$@"\n')
    (tmp_path / "script").chmod(0o755)
    mountgate = after(f'mount --bind script {real}; exec "$@"', tmp_path)

    run = mountgate.check("-k", "fs-group-grants")

    assert run.status == 0, run.text


@pytest.mark.parametrize(
    ("present", "advice"),
    [
        (["apt-get"], "sudo apt-get install --no-remove containerd runc busybox-static"),
        # Docker's containerd.io, which Debian's packages of these would replace.
        (["apt-get", "ctr", "runc"], "sudo apt-get install --no-remove busybox-static"),
        (["dnf", "apt-get"], "sudo dnf install containerd runc busybox"),
        ([], "Get ctr, runc, busybox from your distribution, or from the makers."),
    ],
)
def test_install_hint_names_only_what_is_missing(monkeypatch, tmp_path, present, advice):
    for name in present:
        (tmp_path / name).touch(0o755)
    monkeypatch.setattr(programs, "search_path", lambda: str(tmp_path))

    assert programs.remedy(["ctr", "runc", "busybox"]).endswith(advice)


@pytest.mark.parametrize(
    ("host", "runnable", "admitted"),
    [
        (Host((1, 5), False), "1.15 to 1.25", ["1.16", "1.18", "1.19", "1.22", "1.23", "0.0"]),
        (Host((1, 7), True), "1.19 to 1.37", ["1.19", "1.22", "1.23", "1.26", "0.0"]),
        (Host((2, 1), True), "1.23 and later", ["1.23", "1.26", "1.38", "0.0"]),
    ],
)
def test_which_kubelets_can_run(host, runnable, admitted):
    tried = ["1.16", "1.18", "1.19", "1.22", "1.23", "1.26", "1.38", "0.0"]

    assert host.runnable == runnable
    assert [each for each in tried if not host.obstacle(Build(Path(), f"{each}.0"))] == admitted


WAITS = Appetite(workers_per_core=4, mebibytes=900, scenarios_per_worker=3)


@pytest.mark.parametrize(
    ("capacity", "scenarios", "workers"),
    [
        (Capacity(2, 24_000), [Appetite()] * 800, 2),
        (Capacity(0.5, 24_000), [Appetite()] * 800, 1),
        (Capacity(64, 200_000), [Appetite()] * 100, 5),
        (Capacity(2, 24_000), [WAITS] * 300 + [Appetite()] * 400, 8),
        (Capacity(2, 3000), [WAITS] * 300, 3),
        (Capacity(2, 500), [WAITS] * 300, 1),
        (Capacity(2, 24_000), [WAITS], 1),
    ],
)
def test_workers_fit_the_subject_the_cores_and_the_memory(capacity, scenarios, workers):
    assert capacity.workers_for(scenarios) == workers


MANY = "content/ or updates/ or read-only/ or nested or sources/"


@pytest.mark.skipif(Capacity.of_this_machine().cores < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("options", "has_workers"),
    [(["-k", MANY], True), (["-k", MANY, "-n", 0], False), (["-k", CONTROL], False)],
)
def test_workers_are_started_only_for_enough_work(mountgate, tmp_path, options, has_workers):
    scenario = f"""
import os
from mountgate.harness import scenario

COLLECTED_BY = os.getpid()

@scenario(profile="writer", level="core")
def test_where(node):
    "It runs where it should."
    assert (os.getpid() != COLLECTED_BY) is {has_workers}
"""
    (tmp_path / "test_place.py").write_text(scenario)
    options = ["-k", f"{options[1]} or place/where", *options[2:], "--cycles", 1]

    run = mountgate.check("--scenarios", ".", *options)

    assert run.results["place/where"]["outcome"] == "passed", run.text


def test_oci_runtime_that_is_not_there(mountgate):
    run = mountgate("check", "--oci-runtime", "./absent")

    assert (run.status, run.stderr.count("./absent is not an executable file")) == (2, 1)
