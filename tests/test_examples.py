import subprocess

import pytest

from mountgate.kube.kubelet import conda
from tests.commandline import EVERY_TENTH_ROW, TOP, program

pytestmark = pytest.mark.examples


def test_go_writer_with_its_own_layout_is_accepted(mountgate, tmp_path):
    build = [program("go"), "build", "-o", tmp_path / "writer", TOP / "examples/writer/main.go"]
    subprocess.run(build, check=True)

    run = mountgate.check("--writer-cmd", "./writer", "--level", "strict")
    assert run.status == 0, run.text
    assert {result["profile"] for result in run.results.values()} == {"writer"}

    overclaimed = mountgate.check(
        "--writer-cmd", "./writer", "--features", "data-symlink", "-k", "data-link"
    )
    assert overclaimed.status == 1


def test_podman_does_what_its_baseline_says(mountgate):
    program("podman")
    example = TOP / "examples" / "podman"
    options = ["--driver", example / "driver.py", "--baseline", example / "baseline.json"]
    selection = f"{EVERY_TENTH_ROW} and not (projected or downwardapi or orphans/ or reboot/)"

    run = mountgate.check(*options, "--level", "strict", "-n", 3, "--timeout", 120, "-k", selection)

    assert run.status == 0, run.text
    assert "content/text-is-exact/configmap" in run.ids("passed")


def test_workflows_and_action_pass_actionlint():
    actionlint = conda.environment("actionlint", ["actionlint"]) / "bin" / "actionlint"
    workflows = sorted((TOP / ".github" / "workflows").glob("*.yml"))

    assert workflows
    done = subprocess.run([actionlint, *workflows], cwd=TOP, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
