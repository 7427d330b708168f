import json
import os
import random
import re
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from mountgate import leftovers
from mountgate.node.kernel import mountinfo
from mountgate.node.sandbox import cgroups
from tests.commandline import (
    COMMAND,
    CONTROL,
    PYTHON,
    Mountgate,
    cgroups_of,
    needs_root,
    processes_with,
    wait_until,
)

REFERENCE = f"{PYTHON} -m mountgate.builtin.driver"


def abandoned_cgroups():
    """A cgroup is named after its server, and other tests' servers are at work beside this one."""
    made = (
        re.search(r".*/mountgate-\d+-(\d+)-\d+$", path) for path, _, _ in os.walk("/sys/fs/cgroup")
    )
    servers = {Path(match[0]): Path("/proc", match[1]) for match in made if match}
    return [path for path, server in servers.items() if not server.exists()]


def test_two_runs_at_once_do_not_disturb_each_other(tmp_path):
    def start(sut):
        selection = "inner-volume-survives or root-without-pods or read-only/touch"
        return subprocess.Popen([*COMMAND, "check", "--sut", sut, "-k", selection], cwd=tmp_path)

    runs = [start(sut) for sut in ("reference", "kubelet-1.9", "reference")]

    assert [run.wait() for run in runs] == [0, 1, 0]


@pytest.mark.parametrize("output", [["--json"], ["--html"], ["--update-baseline", "--baseline"]])
def test_full_disk_keeps_the_old_file(tmp_path, output):
    old = json.dumps({"format": 1, "failures": {}})
    script = f"""
        mkdir disk && mount -t tmpfs -o size=8k none disk && echo '{old}' >disk/file
        cat /dev/zero >disk/ballast 2>/dev/null
        "$@"; echo "exit $?:" $(ls -A disk) $(cat disk/file)
    """
    namespaces = ["--mount"] if os.geteuid() == 0 else ["--mount", "--map-root-user"]
    confined = Mountgate(tmp_path, ("unshare", *namespaces, "sh", "-c", script, "sh", *COMMAND))

    run = confined("check", "--sut", "oc-3.10", "-k", CONTROL, *output, "disk/file")

    assert "Cannot write disk/file: No space left on device" in run.stderr
    assert f"exit 2: ballast file {old}" in run.stdout


def test_files_of_a_killed_run_are_cleared_and_those_of_a_live_one_kept(tmp_path):
    code = "import sys; from mountgate.leftovers import *; print(prefix_in(sys.argv[1]), end='')"
    dead = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    (tmp_path / f"{dead}draft").touch()
    (live := tmp_path / f"{leftovers.prefix_in('/nonexistent')}draft").touch()

    Mountgate(tmp_path).check("-k", CONTROL)

    assert {*tmp_path.iterdir()} == {live, tmp_path / "report.json"}


def victims(kind, harness, mark):
    """A worker is a fork of the harness, and has the same command line."""
    is_victim = {
        "harness": lambda pid, line: pid == harness.pid,
        "worker": lambda pid, line: pid != harness.pid and "mountgate check" in line,
        "driver": lambda pid, line: line.startswith(REFERENCE),
        "server-or-init": lambda pid, line: "sandbox.server" in line,
    }[kind]
    return [pid for pid, line in processes_with(mark).items() if is_victim(pid, line)]


@needs_root
@pytest.mark.parametrize("victim", ["harness", "worker", "driver", "server-or-init"])
def test_random_kill_leaves_nothing_that_the_next_run_does_not_clear(mountgate, tmp_path, victim):
    chance, mark = random.Random(victim), f"MOUNTGATE_TEST={uuid.uuid4()}"
    mounts = mountinfo.read()
    options = ["--driver", REFERENCE, "--env", mark, "-n", "2", "-k", "both-volumes-get-updates"]
    harness = subprocess.Popen(["env", mark, *COMMAND, "check", *options], cwd=tmp_path)
    wait_until(lambda: victims("worker", harness, mark))
    wait_until(lambda: victims("driver", harness, mark))
    time.sleep(chance.uniform(0, 0.4))

    def kill_one():
        try:
            os.kill(chance.choice(victims(victim, harness, mark)), signal.SIGKILL)
        except (IndexError, ProcessLookupError):
            return harness.poll() is not None
        return True

    wait_until(kill_one)
    harness.wait(200)
    wait_until(lambda: not processes_with(mark))
    left = abandoned_cgroups()
    assert mountgate.check("--driver", REFERENCE, "-k", "touch-in-secret").status == 0
    assert not [cgroup for cgroup in left if cgroup.exists()]
    assert mountinfo.read() == mounts


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


@needs_root
@pytest.mark.parametrize("generation", [1, 2], ids=["as-started", "in-its-namespace"])
def test_killed_server_blames_nobody_and_the_next_run_clears_its_cgroups(
    mountgate, tmp_path, generation
):
    mark = f"MOUNTGATE_TEST={uuid.uuid4()}"
    options = ["--driver", REFERENCE, "--env", mark, "-k", "inner-volume-survives-syncs/native"]
    harness = subprocess.Popen(
        ["env", mark, *COMMAND, "check", *options, "--cycles", "1000000", "--json", "report.json"],
        cwd=tmp_path,
    )
    wait_until(lambda: len(victims("driver", harness, mark)) >= 3)
    family = [harness.pid]
    for _ in range(2):
        family += [pid for pid in processes_with(mark) if parent_of(pid) == family[-1]]

    assert cgroups_of(family) or not cgroups.available()
    os.kill(family[generation], signal.SIGKILL)

    assert harness.wait(60) == 3
    assert "runs the nodes was killed" in (tmp_path / "report.json").read_text()
    wait_until(lambda: not processes_with(mark))
    assert mountgate.check("--driver", REFERENCE, "-k", "touch-in-secret").status == 0
    assert not cgroups_of(family)


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("os.kill(os.getpid(), 9)", "A worker died (it was killed by signal 9"),
        ("pytest.exit('enough')", "A worker failed: Exit('enough')"),
    ],
)
def test_worker_that_ends_early_leaves_the_verdict_open(mountgate, tmp_path, trouble, reason):
    (tmp_path / "test_trouble.py").write_text(f"""
import os, pytest
from mountgate.harness import scenario

@scenario(profile="writer", level="core")
def test_ends(node):
    "It ends its worker."
    {trouble}
""")

    run = mountgate("check", "--scenarios", ".", "-k", f"trouble/ends or {CONTROL}", "-n", 2)

    assert (run.status, reason in run.text) == (3, True), run.text
