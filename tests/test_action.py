"""The step of action.yml, run as GitHub's runner would."""

import os

import pytest
import yaml

from tests.commandline import CONTROL, TEARDOWN, TOP, Mountgate


def run_action(directory, given, **variables):
    action = yaml.safe_load((TOP / "action.yml").read_text())
    step, _ = action["runs"]["steps"]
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
    return Mountgate(directory, ("bash", "-ec", step["run"]))(
        env=os.environ | environment | variables
    )


@pytest.mark.examples
def test_action_step_replays_manifests(tmp_path):
    files = [TOP / f"examples/manifests/{name}.yaml" for name in ("stale-subpath", "missing-key")]

    run = run_action(tmp_path, {"replay": "\n".join(map(str, files))})

    levels = [line.split()[0] for line in run.stdout.splitlines()[-2:]]
    assert (run.status, levels) == (1, ["::error", "::warning"]), run.text
    assert (tmp_path / "output").read_text() == "verdict=rejected\n"
    assert "    1 break and 1 warning in 2 workloads" in (tmp_path / "summary").read_text()
    assert (tmp_path / "mountgate-reports" / "report.sarif").exists()


@pytest.mark.examples
@pytest.mark.parametrize(
    ("command", "status", "verdict"),
    [(f"{TOP}/examples/teardown.sh", 0, "accepted"), ("echo '$(id)' \"a  b\"", 1, "rejected")],
)
def test_action_step_runs_the_gate_and_writes_the_summary(tmp_path, command, status, verdict):
    inputs = {"teardown-cmd": command, "select": "honesty", "arguments": "--timeout\n60"}

    run = run_action(tmp_path, inputs)

    assert run.status == status, run.text
    assert f"{command}: " in run.stdout
    outputs = dict(line.split("=") for line in (tmp_path / "output").read_text().splitlines())
    scripts = list((tmp_path / "mountgate-reports" / "reproducers").iterdir())
    assert outputs["verdict"] == verdict
    assert ("artifact" in outputs, bool(scripts)) == (bool(status), bool(status))
    assert f"**{verdict}**" in (tmp_path / "summary").read_text()
    assert len(list((tmp_path / "mountgate-reports").glob("report.*"))) == 3


def test_action_uploads_the_directory_that_the_gate_fills():
    gate, upload = yaml.safe_load((TOP / "action.yml").read_text())["runs"]["steps"]

    assert upload["with"]["path"] == f"{gate['env']['REPORTS']}/reproducers"
    assert "!cancelled()" in upload["if"]  # The gate has failed whenever there is a script.


@pytest.mark.rootless
def test_jobs_variables_pass_a_sudo_that_drops_them_all(tmp_path):
    """As sudo-rs does. This stand-in grants nothing, and notes its command line."""
    (tmp_path / "sudo").write_text('#!/bin/sh\necho "$*" >>calls\nexec env -i "$@"\n')
    (tmp_path / "sudo").chmod(0o755)
    teardown = f'[ "$(echo "$TOKEN" | wc -l)" = 2 ] && {TEARDOWN}'
    inputs = {"teardown-cmd": teardown, "select": CONTROL, "arguments": "--env=TOKEN"}

    run = run_action(tmp_path, inputs, PATH=f"{tmp_path}:{os.environ['PATH']}", TOKEN="s3cret\n'x")

    assert run.status == 0, run.text
    assert "s3cret" not in (tmp_path / "calls").read_text()
