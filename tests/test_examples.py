import os
import subprocess

import pytest
import yaml

from mountgate import conda
from tests.commandline import EVERY_TENTH_ROW, TOP, Mountgate, program

pytestmark = pytest.mark.examples


def test_go_writer_with_its_own_layout_is_accepted(mountgate, tmp_path):
    build = [program("go"), "build", "-o", tmp_path / "writer", TOP / "examples/writer/main.go"]
    subprocess.run(build, check=True)

    run = mountgate.check("--writer-cmd", "./writer", "--level", "strict", "-n", 2)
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

    done = subprocess.run([actionlint, *workflows], cwd=TOP, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def run_action(directory, given):
    action = yaml.safe_load((TOP / "action.yml").read_text())
    (step,) = action["runs"]["steps"]
    inputs = {name: spec.get("default", "") for name, spec in action["inputs"].items()} | given
    environment = {
        name: inputs[value.split()[1].removeprefix("inputs.")]
        for name, value in step["env"].items()
    }
    environment |= {
        "GITHUB_ACTION_PATH": str(TOP),
        "GITHUB_OUTPUT": "output",
        "GITHUB_STEP_SUMMARY": "summary",
    }
    return Mountgate(directory, ("bash", "-ec", step["run"]))(env=os.environ | environment)


def test_action_step_replays_manifests(tmp_path):
    files = [TOP / f"examples/manifests/{name}.yaml" for name in ("stale-subpath", "missing-key")]

    run = run_action(tmp_path, {"replay": "\n".join(map(str, files))})

    levels = [line.split()[0] for line in run.stdout.splitlines()[-2:]]
    assert (run.status, levels) == (1, ["::error", "::warning"]), run.text
    assert (tmp_path / "output").read_text() == "verdict=rejected\n"
    assert "    1 break and 1 warning in 2 workloads" in (tmp_path / "summary").read_text()
    assert (tmp_path / "mountgate-reports" / "report.sarif").exists()


@pytest.mark.parametrize(
    ("command", "status", "verdict"),
    [(f"{TOP}/examples/teardown.sh", 0, "accepted"), ("echo '$(id)' \"a  b\"", 1, "rejected")],
)
def test_action_step_runs_the_gate_and_writes_the_summary(tmp_path, command, status, verdict):
    inputs = {"teardown-cmd": command, "select": "honesty", "arguments": "--timeout\n60"}

    run = run_action(tmp_path, inputs)

    assert run.status == status, run.text
    assert f"{command}: " in run.stdout
    assert (tmp_path / "output").read_text() == f"verdict={verdict}\n"
    assert f"**{verdict}**" in (tmp_path / "summary").read_text()
    assert len(list((tmp_path / "mountgate-reports").iterdir())) == 3
