"""docs/findings: its data, its scripts, the catalogue and the baselines must agree."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from mountgate.plugin import launch
from tests.commandline import CONTROL, TOP

defects = SimpleNamespace(**runpy.run_path(str(TOP / "docs" / "defects.py")))
KUBEADM = "findings/kubernetes/kubeadm"


@pytest.fixture(scope="module")
def catalogue():
    with mock.patch.dict(os.environ):  # It turns off pytest's plugins, which later tests need.
        return launch.catalogue()


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(defects.FINDINGS / "kubernetes", tmp_path / "findings" / "kubernetes")
    shutil.copytree(defects.BASELINES, tmp_path / "baselines")
    return tmp_path


def test_everything_agrees(catalogue):
    assert list(defects.problems(catalogue)) == []
    for path, text in defects.pages().items():
        assert path.read_text() == text


def test_every_script_refuses_to_run_unasked():
    scripts = sorted(defects.FINDINGS.glob("*/*/*.sh"))

    assert scripts
    for script in scripts:
        assert subprocess.run(["sh", "-n", script]).returncode == 0
        code = [line for line in script.read_text().splitlines() if not line.startswith("#")]
        assert code[0].startswith('[ "$THROWAWAY" = yes ] || {'), script


@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        (f"{KUBEADM}/escaped-path.sh", "reset -f", "reset", "is not the file that was run"),
        (f"{KUBEADM}/runs.json", '"escaped-path"', '"gone"', "escaped-path has no script"),
        (f"{KUBEADM}.toml", '["1.30.3", "1.34.3"]', '["1.34.3"]', "1.30.3 fails its first"),
        (
            f"{KUBEADM}.toml",
            "kubeadm#1914",
            "kubeadm#1",
            "cites its report kubernetes/kubeadm#1914",
        ),
        (f"{KUBEADM}.toml", "honesty/retry-finishes", "honesty/retry", "does not exist"),
        (
            "baselines/kubernetes-1.34.3.json",
            "host-path/read-only-keeps-the-flags",
            CONTROL,
            "no bug names",
        ),
    ],
)
def test_a_disagreement_is_named(copy, catalogue, file, old, new, problem):
    (copy / file).write_text((copy / file).read_text().replace(old, new))

    assert problem in "\n".join(defects.problems(catalogue, copy / "findings", copy / "baselines"))


def test_a_misspelt_field_is_refused(copy):
    path = copy / f"{KUBEADM}.toml"
    path.write_text(path.read_text().replace("reports =", "report =", 1))

    with pytest.raises(defects.Invalid, match=r"kubeadm\.toml: .*unknown field `report`"):
        defects.pages(copy / "findings")


@pytest.mark.parametrize("path", ["/root/.cache/kubeadm", "/home/somebody/k3s", "/work/a"])
def test_a_path_of_one_machine_is_noticed(path):
    assert defects.paths_of_one_machine(f"SUBJECT='{path} reset'")
    assert not defects.paths_of_one_machine('ls "$root"/work/a /var/lib/kubelet/root/x')


def test_the_tool_keeps_only_a_script_that_has_shown_its_fault(tmp_path):
    bug = """
        [[defect]]
        name = "{0}"
        title = "It is {0}"
        text = "Text."
        harm = "Harm."
        scenarios = ["{1}"]
        check = "{2}"
    """
    sound = f"--teardown-cmd {TOP}/examples/teardown.sh"
    (tmp_path / "cleaner.toml").write_text(
        'name = "cleaner"\nversions = ["1"]\ncheck = ""\n'
        + bug.format("idle", CONTROL, "--teardown-cmd true")
        + bug.format("mended", CONTROL, sound)
    )

    command = [sys.executable, TOP / "tools" / "refresh_findings.py", "cleaner.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 1
    assert done.stdout.startswith(f"idle: saved\nmended: {CONTROL} is passed")
    script = (tmp_path / "cleaner" / "idle.sh").read_bytes()
    assert b" sh idle.sh\n" in script
    runs = json.loads((tmp_path / "cleaner" / "runs.json").read_text())
    assert {name: run["sha256"] for name, run in runs.items()} == {"idle": defects.digest(script)}
