"""Replay as a required check: what it prints, accepts and writes."""

import json
import shlex
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from tests.commandline import TOP, schema

EXAMPLES = TOP / "examples" / "manifests"
BREAK, WARNING, CLEAN = (
    (EXAMPLES / f"{name}.yaml").read_text()
    for name in ("missing-key", "writable-secret", "missing-key.fixed")
)
PATCH = "kind: Deployment\nmetadata: {name: web}\nspec: {replicas: 3}\n"


def joined(*documents):
    return "---\n".join(documents)


def replay(mountgate, text, *options):
    run = mountgate.with_report("replay", "-", *options, input=text)
    jsonschema.validate(run.report, schema("replay-report"))
    return run


def test_clean_input_prints_three_lines(mountgate):
    run = replay(mountgate, joined(CLEAN, "kind: Service\n", "kind: Service\n", "a: 1\n"))

    assert run.status == 0
    assert run.stdout.splitlines() == [
        "Skipped, as they run no pod: 2 Service, 1 not a Kubernetes object.",
        "Not judged without --images for busybox: what mounts hide, and the image's files, links, "
        "user, entrypoint and volumes.",
        "0 breaks and 0 warnings in 1 workload, on kubernetes-1.34 (model).",
    ]


def test_unusable_documents_hide_no_finding(mountgate):
    misspelt = WARNING.replace("readOnly", "readonly")
    run = replay(mountgate, joined("a: [\n", BREAK, misspelt, "{{ if .Values.a }}\n"))

    assert (run.status, len(run.report["errors"])) == (2, 3)
    assert len(run.stderr.splitlines()) == 3
    assert "BREAK" in run.stdout


def test_what_is_passed_over_is_named(mountgate):
    windows = WARNING.replace("spec:", "spec:\n  os: {name: windows}")
    custom = "apiVersion: a.io/v1\nkind: Db\nspec: {containers: [{volumeMounts: [{name: a}]}]}\n"

    run = replay(mountgate, joined(PATCH, windows, custom, CLEAN))

    notices = [line for line in run.stdout.splitlines() if line.startswith("notice")]
    assert (run.status, run.report["findings"]) == (0, [])
    assert [line.split()[2] for line in notices] == [
        "Deployment/web:",
        "Pod/writable-secret:",
        "Db/(unnamed):",
    ]


@pytest.mark.parametrize(
    ("top", "program"), [("Chart.yaml", "helm"), ("kustomization.yml", "kustomize")]
)
def test_directory_whose_program_is_missing_is_not_read_as_files(mountgate, tmp_path, top, program):
    (tmp_path / "pod.yaml").write_text(CLEAN)
    (tmp_path / top).write_text("name: a\n")

    for paths in (["."], ["pod.yaml", top]):
        run = mountgate("replay", *paths, env={"PATH": "/nowhere"})
        assert (run.status, run.stdout) == (2, "")
        assert f"needs {program}, which is not on PATH. Install it: https://" in run.stderr


def test_newer_field_is_named_as_not_judged_and_a_misspelt_one_is_refused(mountgate):
    private = (EXAMPLES / "private-mode.yaml").read_text()
    owned = private.replace("defaultMode:", "defaultUser: 1000, defaultMode:")

    run = replay(mountgate, owned)
    misspelt = replay(mountgate, owned.replace("defaultUser", "defaultUsr"))

    assert (run.status, run.report["findings"]) == (0, [])
    assert "`defaultUser` was not judged" in run.stdout
    assert (misspelt.status, "Write `defaultUser`" in misspelt.stderr) == (2, True)


def test_key_that_is_given_twice(mountgate):
    text = CLEAN.replace(
        "      volumeMounts:", "      volumeMounts: [{name: a}]\n      volumeMounts:"
    )

    assert [each["kind"] for each in replay(mountgate, text).report["findings"]] == ["repeated-key"]


def test_objects_with_no_line_between_them(mountgate):
    first, second = (f"kind: Service\nmetadata: {{name: {name}}}\n" for name in "ab")

    (finding,) = replay(mountgate, joined(first + second, CLEAN)).report["findings"]

    assert (finding["kind"], finding["workload"], finding["line"]) == (
        "repeated-key",
        "Service/b",
        4,
    )


@pytest.mark.parametrize("text", ["", "kind: Service\n", PATCH])
def test_no_workload(mountgate, text):
    assert mountgate("replay", "-", input=text).status == 2
    assert mountgate("replay", "-", "--allow-empty", input=text).status == 0


def test_complete_input(mountgate):
    alone = next(each for each in WARNING.split("---\n") if "kind: Pod" in each)

    assert "notice" in replay(mountgate, alone, "-v").stdout
    assert [replay(mountgate, text, "--complete").status for text in (alone, WARNING)] == [1, 0]


def test_ignored_kind_is_counted(mountgate):
    run = replay(mountgate, joined(BREAK, WARNING), "--ignore", "cannot-start")

    assert (run.status, len(run.report["findings"]), len(run.report["accepted"])) == (0, 1, 1)
    assert "; 1 accepted." in run.stdout
    assert mountgate("replay", "-", "--ignore", "stale", input=CLEAN).status == 2


def test_baseline_accepts_todays_findings_and_no_more(mountgate, tmp_path):
    listed, path = ["--baseline", "known.json", "--fail-on-warning"], tmp_path / "known.json"
    assert replay(mountgate, BREAK, *listed, "--update-baseline").status == 0
    stored = json.loads(path.read_text())
    jsonschema.validate(stored, schema("replay-baseline"))
    stored["findings"][0]["reason"] = "Ticket 7"
    path.write_text(json.dumps(stored))
    another_key = BREAK.replace("items: [", "items: [{key: other, path: other}, ")

    assert another_key != BREAK
    assert replay(mountgate, f"# Moved.\n\n{BREAK}", *listed).status == 0
    assert replay(mountgate, another_key, *listed).status == 1
    assert replay(mountgate, CLEAN, *listed).report["outdated"] == 1
    assert mountgate("replay", "-", *listed, "--update-baseline", input="a: [").status == 2
    assert replay(mountgate, another_key, *listed, "--update-baseline").status == 0
    assert {each.get("reason") for each in json.loads(path.read_text())["findings"]} == {
        None,
        "Ticket 7",
    }


def test_baseline_of_check_is_never_replaced(mountgate, tmp_path):
    (tmp_path / "b.json").write_text(theirs := '{"format": 1, "failures": {}}')

    run = mountgate("replay", "-", "--baseline", "b.json", "--update-baseline", input=BREAK)

    assert (run.status, (tmp_path / "b.json").read_text()) == (2, theirs)


def test_helm_output_names_its_template_in_every_format(mountgate, tmp_path):
    source = "---\n# Source: shop/templates/a b.yaml\n"
    text = "".join(source + each for each in joined(WARNING, BREAK).split("---\n"))

    run = replay(mountgate, text, "--github", "--sarif", "s.json", "--junit", "j.xml")

    commands = [line.partition(",")[0] for line in run.stdout.splitlines() if line[:2] == "::"]
    assert commands == [f"::{level} file=shop/templates/a b.yaml" for level in ("error", "warning")]
    assert "(shop/templates/a b.yaml)  Pod/missing-key" in run.stdout
    (sarif,) = json.loads((tmp_path / "s.json").read_text())["runs"]
    worst, rules = sarif["results"][0], sarif["tool"]["driver"]["rules"]
    assert (worst["level"], rules[worst["ruleIndex"]]["id"]) == ("error", "cannot-start")
    location = worst["locations"][0]["physicalLocation"]["artifactLocation"]
    assert location == {"uri": "shop/templates/a%20b.yaml"}
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")


def test_workload_that_the_node_cannot_replay_hides_no_other(mountgate, tmp_path):
    (tmp_path / "driver").write_text(
        "import sys\nfrom mountgate.builtin import driver\n"
        "class Dies(driver.Builtin):\n"
        "    def apply(self, request):\n"
        "        return sys.exit(1) if '/fatal' in repr(request) else super().apply(request)\n"
        "Dies(profiles=['mounts'], flaws=[])()\n"
    )
    fatal = WARNING.replace("mountPath: /login", "mountPath: /fatal")

    run = replay(mountgate, joined(fatal, WARNING), "--driver", f"{mountgate.command[0]} driver")

    assert (run.status, run.report["workloads"], len(run.report["findings"])) == (3, 1, 1)


def test_pre_commit_hook_runs_on_any_yaml(mountgate, tmp_path):
    (hook,) = yaml.safe_load((TOP / ".pre-commit-hooks.yaml").read_text())
    (tmp_path / "values.yaml").write_text("replicas: 1\n")
    entry = shlex.split(hook["entry"])[1:]

    assert mountgate(*entry, "values.yaml").status == 0
    assert mountgate(*entry, "values.yaml", EXAMPLES / "missing-key.yaml").status == 1
