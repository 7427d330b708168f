"""Charts and kustomizations, with the real Helm and kustomize."""

import os
from textwrap import dedent

import pytest

from mountgate.kube.kubelet import conda

pytestmark = pytest.mark.replay

WEB = """\
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
    spec:
      selector: {}
      strategy: {type: Recreate}
      template:
        spec:
          volumes:
            - name: settings
              configMap: {name: settings}
          containers:
            - name: web
              image: web
              volumeMounts:
                - name: settings
                  mountPath: /etc/web/web.conf
                  subPath: KEY
"""
CHART = {
    "shop/Chart.yaml": "{apiVersion: v2, name: store, version: 1.0.0}",
    "shop/values.yaml": "key: web.conf",
    "shop/templates/web.yaml": "    {{- /* One\n    and two. */}}\n"
    + WEB.replace("KEY", "{{ required `a key` .Values.key }}"),
    "shop/templates/settings.yaml": """\
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        immutable: true
        data: {web.conf: a}
    """,
}
KUSTOMIZED = {
    "app/base/web.yaml": WEB.replace("KEY", "web.conf"),
    "app/base/kustomization.yaml": """\
        resources: [web.yaml]
        configMapGenerator: [{name: settings, literals: [other=a]}]
    """,
    "app/sound/kustomization.yaml": """\
        resources: [../base]
        configMapGenerator: [{name: settings, behavior: merge, literals: [web.conf=a]}]
    """,
}


@pytest.fixture
def replay(mountgate, tmp_path):
    tools = conda.environment("renderers", ["kubernetes-helm", "kustomize"]) / "bin"

    def run(files, *arguments):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text))
        environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}
        return mountgate.with_report("replay", *arguments, env=environment)

    return run


def places(run):
    return [(each["kind"], each["file"], each["line"]) for each in run.report["findings"]]


def test_chart_is_rendered_with_the_values_that_are_given(replay):
    files = CHART | {"a,b.yaml": "key: absent", "right.yaml": "key: web.conf"}

    broken = replay(files, "shop", "--values", "a,b.yaml")
    mended = replay(files, "shop/Chart.yaml", "--values", "a,b.yaml", "--values", "right.yaml")

    assert places(broken) == [("subpath-absent", "shop/templates/web.yaml", 19)]
    assert (broken.status, mended.status, mended.report["workloads"]) == (1, 0, 1)


def test_each_file_of_ci_values_is_tried_and_a_finding_is_told_once(replay):
    variants = {f"shop/ci/{name}-values.yaml": "key: absent" for name in "ab"}

    run = replay(CHART | variants | {"shop/ci/notes.yaml": "key: other"}, ".")

    (finding,) = run.report["findings"]
    assert (run.status, run.report["workloads"]) == (1, 3)
    assert finding["message"].endswith("This is with the values in shop/ci/a-values.yaml.")


def test_one_rendering_does_not_make_up_for_another(replay):
    claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}"
    user = "{apiVersion: a.test/v1, kind: Db, spec: {claim: data}}"
    files = {
        "shop/templates/claim.yaml": claim,
        "shop/templates/db.yaml": "{{ if .Values.db }}\n" + user + "\n{{ end }}",
        "shop/ci/db-values.yaml": "db: true",
    }

    assert places(replay(CHART | files, "shop")) == [
        ("claim-unused", "shop/templates/claim.yaml", 1)
    ]


def test_chart_that_cannot_be_rendered_says_why_and_hides_no_other(replay):
    needy = "{apiVersion: v2, name: b, version: 1.0.0, dependencies: [{name: c, version: 1.0.0}]}"

    run = replay(CHART | {"b/Chart.yaml": needy}, "b", "shop")
    without_key = replay({"shop/values.yaml": ""}, "shop")
    tested = replay({"shop/ci/a-values.yaml": "key: web.conf"}, "shop")

    assert (run.status, run.report["workloads"]) == (2, 1)
    assert "Run: helm dependency build b" in run.stderr
    assert (without_key.status, "a key. Give the values" in without_key.stderr) == (2, True)
    assert (tested.status, "a key" in tested.stdout) == (0, True)


def test_base_is_judged_through_its_overlays(replay):
    alone = replay(KUSTOMIZED, "app/base")
    whole = replay(KUSTOMIZED, "app")

    assert places(alone) == [("subpath-absent", "app/base/web.yaml", 18)]
    assert (alone.status, whole.status, whole.report["workloads"], places(whole)) == (1, 0, 1, [])


def test_finding_points_at_the_base_or_the_patch_that_has_the_mount(replay, tmp_path):
    patch = WEB.replace("/etc/web/web.conf", "/etc/more").replace("KEY", "more")
    overlay = {
        "app/live/kustomization.yaml": "{resources: [../base], patches: [{path: more.yaml}]}",
        "app/live/more.yaml": patch.replace("- name: settings", "- name: again"),
    }

    run = replay(KUSTOMIZED | overlay, "app/live")

    assert sorted(places(run)) == [
        ("subpath-absent", "app/base/web.yaml", 18),
        ("subpath-absent", "app/live/more.yaml", 18),
    ]
    assert "This is as app/live builds it." in run.stdout
    assert sorted(os.listdir(tmp_path / "app/live")) == ["kustomization.yaml", "more.yaml"]


def test_broken_kustomization_is_refused_in_its_own_words(replay):
    run = replay({"app/kustomization.yaml": "resources: [absent.yaml]"}, "app")

    assert (run.status, "absent.yaml" in run.stderr) == (2, True)
    assert "mountgate-" not in run.stderr
