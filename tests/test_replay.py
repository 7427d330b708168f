"""What replay finds, and that the changes which it suggests work."""

import base64
import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.commandline import TOP, Mountgate, schema

EXAMPLES = TOP / "examples" / "manifests"
EXPECTED = {
    "absent-subpath": ("subpath-absent", "/app/app.conf"),
    "claim-above-data": ("data-outside-claim", "/var/lib/postgresql/data"),
    "colliding-sources": ("key-hidden", "/config/app.conf"),
    "file-in-configmap": ("cannot-start", "/config/password"),
    "hidden-key": ("key-hidden", "/config/login"),
    "item-beside-cache": ("key-missing", "/config/db/app.conf"),
    "item-beside-mount": ("key-missing", "/config/db/app.conf"),
    "missing-key": ("cannot-start", "/login"),
    "private-mode": ("unreadable", "/login/password"),
    "read-only-parent": ("cannot-start", "/cache/login"),
    "run-secrets": ("cannot-start", "/var/run/secrets/kubernetes.io/serviceaccount"),
    "stale-subpath": ("stale-subpath", "/app/app.conf"),
    "subpath-directory": ("subpath-emptied", "/app/db"),
    "var-run": ("key-missing", "/run/app/login/password"),
    "writable-secret": ("read-only-ignored", "/login"),
}


def pod(mounts, volumes, **spec):
    container = {"name": "app", "image": "unobtainable", "volumeMounts": mounts}
    spec = {"containers": [container], "volumes": volumes} | spec
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec}


def replay(mountgate, *documents, options=()):
    return mountgate.with_report("replay", "-", *options, input=yaml.safe_dump_all(documents))


def kinds(run):
    assert (run.report["workloads"], run.report["errors"]) == (1, []), run.text
    return [finding["kind"] for finding in run.report["findings"]]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    run = Mountgate(tmp_path_factory.mktemp("examples")).with_report("replay", EXAMPLES)
    jsonschema.validate(run.report, schema("replay-report"))
    return run


@pytest.mark.parametrize("name", EXPECTED)
def test_example_has_its_finding_and_the_suggested_change_has_none(examples, name):
    (finding,) = (
        each
        for each in examples.report["findings"]
        if Path(each["file"]).name.startswith(f"{name}.")
    )

    assert (finding["kind"], finding["path"]) == EXPECTED[name]
    assert (Path(finding["file"]).name, finding["workload"]) == (f"{name}.yaml", f"Pod/{name}")
    assert "mountPath" in Path(finding["file"]).read_text().splitlines()[finding["line"] - 1]
    assert (EXAMPLES / f"{name}.fixed.yaml").exists()


def test_findings_come_from_the_node_and_not_from_the_text(mountgate):
    nested = TOP / "fixtures/manifests/nested-secrets.yaml"
    fixed_there = EXAMPLES / "file-in-configmap.yaml"

    assert kinds(mountgate.with_report("replay", nested)) == []
    assert kinds(mountgate.with_report("replay", nested, "--sut", "kubelet-1.9")) == [
        "mount-vanishes"
    ]
    assert "cannot-start" not in kinds(
        mountgate.with_report("replay", fixed_there, "--sut", "reference")
    )


@pytest.mark.parametrize(
    ("flaw", "kind"),
    [
        ("leaves-pod-directory", "left-behind"),
        ("compares-sizes", "update-lost"),
        ("reuses-subpath-bind", "cannot-start"),
    ],
)
def test_faults_of_the_node_are_found(mountgate, flaw, kind):
    manifest = TOP / "fixtures/manifests/subpath-and-directory.yaml"
    run = mountgate.with_report("replay", manifest, "--sut", f"reference+{flaw}")

    assert (run.status, kind in kinds(run)) == (1, True)


def test_exit_status(mountgate):
    assert mountgate("replay", EXAMPLES / "hidden-key.yaml").status == 1
    assert mountgate("replay", EXAMPLES / "stale-subpath.yaml").status == 0
    assert mountgate("replay", EXAMPLES / "stale-subpath.yaml", "--fail-on-warning").status == 1
    assert mountgate("replay", EXAMPLES / "stale-subpath.yaml", "--sut", "oc-3.10").status == 2


def test_every_kind_of_workload(mountgate):
    spec = pod(
        [{"name": "c", "mountPath": "/c", "readOnly": False}],
        [{"name": "c", "configMap": {"name": "c"}}],
    )["spec"]
    templated = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job")
    bodies = {kind: {"template": {"spec": spec}} for kind in templated}
    bodies["ReplicationController"] = bodies["Job"]
    bodies["CronJob"] = {"jobTemplate": {"spec": bodies["Job"]}}
    documents = [
        {"kind": kind, "metadata": {"name": "w"}, "spec": body} for kind, body in bodies.items()
    ]
    others = [
        {"kind": "Service", "spec": 1},
        {"apiVersion": "example.com/v1", "kind": "Job", "spec": 1},
    ]

    run = replay(mountgate, *documents, *others)

    assert [finding["workload"] for finding in run.report["findings"]] == [
        f"{kind}/w" for kind in bodies
    ]


def test_stand_ins_have_what_the_manifest_names_and_each_has_a_notice(mountgate):
    token = {"sources": [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "ca"}}]}
    sources = {
        "listed": {"secret": {"secretName": "absent", "items": [{"key": "a", "path": "b/c"}]}},
        "claim": {"persistentVolumeClaim": {"claimName": "data"}},
        "csi": {"csi": {"driver": "secrets-store"}},
        "token": {"projected": token},
        "socket": {"hostPath": {"path": "/run/docker.sock", "type": "Socket"}},
    }
    mounts = [{"name": name, "mountPath": f"/{name}", "readOnly": True} for name in sources]
    mounts += [{"name": "token", "mountPath": "/claim/ca.crt", "subPath": "ca.crt"}]

    run = replay(
        mountgate, pod(mounts, [{"name": name} | source for name, source in sources.items()])
    )

    assert (run.status, len(run.report["notices"])) == (0, 6)
    assert kinds(run) == ["mount-point-needed", "stale-subpath"]
    assert "notice" not in run.stdout


def test_init_container_is_started_but_sees_no_update(mountgate):
    document = pod([], [{"name": "c", "configMap": {"name": "c"}}])
    mounts = [{"name": "c", "mountPath": "/c", "subPath": "key", "readOnly": False}]
    document["spec"]["initContainers"] = [{"name": "init", "volumeMounts": mounts}]

    assert kinds(replay(mountgate, document)) == ["read-only-ignored"]


def test_host_path_and_commands_reach_nothing(mountgate, tmp_path):
    (host := tmp_path / "host").mkdir()
    volumes = [{"name": "host", "hostPath": {"path": str(host)}}, {"name": "inner", "emptyDir": {}}]
    document = pod(
        [{"name": "host", "mountPath": "/host"}, {"name": "inner", "mountPath": "/host/made"}],
        volumes,
    )
    document["spec"]["initContainers"] = [
        document["spec"]["containers"][0]
        | {"name": "init", "command": ["sh", "-c", "touch /host/ran; exit 1"]}
    ]

    run = replay(mountgate, document)

    assert (run.status, list(host.iterdir())) == (0, [])


def test_secret_values_appear_in_no_output(mountgate):
    value = "correct-horse-battery"
    encoded = base64.b64encode(value.encode()).decode()
    text = (EXAMPLES / "colliding-sources.yaml").read_text()

    for changed in (
        text.replace("private", value),
        text.replace("stringData: {app.conf: private", f"data: {{app.conf: {encoded}"),
    ):
        run = mountgate.with_report("replay", "-", "--github", input=changed)
        assert run.status == 1
        assert not any(word in run.text + json.dumps(run.report) for word in (value, encoded))


def test_annotations_keep_text_as_text(mountgate, tmp_path):
    text = (
        (EXAMPLES / "hidden-key.yaml")
        .read_text()
        .replace("name: hidden-key", 'name: "a\\n::error::b,50%\\e"')
    )
    (tmp_path / "a,b.yaml").write_text(text)

    lines = mountgate("replay", "a,b.yaml", "--github").stdout.splitlines()

    (command,) = (line for line in lines if line.lstrip().startswith("::"))
    assert command.startswith(
        "::error file=a%2Cb.yaml,line=21,title=Pod/a\\n%3A%3Aerror%3A%3Ab%2C50%25\\x1b%2C"
    )


def test_unfilled_volume_is_blamed_on_its_own_container(mountgate):
    items = [{"key": "password", "path": "password"}, {"key": "absent", "path": "absent"}]
    volumes = [
        {"name": "s", "secret": {"secretName": "s", "items": items}},
        {"name": "e", "emptyDir": {}},
    ]
    document = pod([{"name": "e", "mountPath": "/a"}, {"name": "e", "mountPath": "/a/b"}], volumes)
    mount = {"name": "s", "mountPath": "/password", "subPath": "password"}
    document["spec"]["containers"].append({"name": "guilty", "volumeMounts": [mount]})
    secret = {"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"password": "x"}}

    (finding,) = replay(mountgate, document, secret).report["findings"]

    assert (finding["container"], "optional: true" in finding["suggestion"]) == ("guilty", True)


def test_common_mounts_over_system_paths_are_no_findings(mountgate):
    scratch = ["/var", "/var/run/app", "/tmp", "/dev/shm", "/usr/local/bin", "/etc"]
    mounts = [{"name": "e", "mountPath": path, "subPath": str(n)} for n, path in enumerate(scratch)]
    mounts += [{"name": "h", "mountPath": path} for path in ("/sys", "/host/proc", "/lib/modules")]
    volumes = [{"name": "e", "emptyDir": None}, {"name": "h", "hostPath": {"path": "/"}}]

    assert kinds(replay(mountgate, pod(mounts, volumes))) == []
