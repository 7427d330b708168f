"""Input as people really have it, and input that is wrong."""

import json

import pytest
import yaml

from mountgate.errors import UsageError
from mountgate.kube.manifest import load, parts
from mountgate.kube.manifest.inventory import Inventory

POD = """\
kind: Pod
metadata: {name: app}
spec:
  containers:
    - name: app
      volumeMounts:
        - name: login
          mountPath: /login
  volumes:
    - name: login
      secret:
        secretName: login
        defaultMode: 0400
"""
SECRET = "kind: Secret\nmetadata: {name: login}\ndata:\n  key: aGk=\n"
AS_DICT = yaml.safe_load(POD)


def read(content):
    inventory, content = Inventory(), content if isinstance(content, bytes) else content.encode()
    for left in inventory.add(load.readings(content, "in.yaml")):
        if isinstance(left, UsageError):
            raise left
    return inventory


@pytest.mark.parametrize(
    "content",
    [
        POD.encode("utf-8-sig"),
        POD.replace("\n", "\r\n").encode("utf-16"),
        POD.encode("utf-16-be"),
        POD.encode("utf-16-le"),
        f"---\n# Source: empty.yaml\n---\n\n---\n{POD}...\n---\n",
        f"{SECRET}---\n\ufeff{POD}",
        POD.replace("0400", "0o400"),
        POD.replace("0400", "256"),
        POD.replace("  volumes:", "  initContainers: null\n  volumes:"),
        "x: &x {secretName: login, defaultMode: 0777}\n"
        + POD.replace("secretName: login", "<<: *x"),
        "x: &x {defaultMode: 0400}\n" + POD.replace("0400", "0777\n        <<: *x"),
        POD.replace("0400", "2.56e+02"),
        f"%YAML 1.1\n---\n{POD}",
        f"--- # app\n{POD}".replace("\n", "\r"),
        json.dumps(AS_DICT) + "\n---\n" + json.dumps({"kind": "Service", "note": "}{"}),
        json.dumps(AS_DICT | {"note": "😀 \\ud83d"}, indent="\t"),
        json.dumps({"kind": "Service"}) + json.dumps(AS_DICT),
        json.dumps([AS_DICT]),
        yaml.safe_dump({"items": [{"items": [AS_DICT], "kind": "List"}], "kind": "List"}),
        yaml.safe_dump({"kind": "PodList", "items": [{"spec": AS_DICT["spec"]}]}),
    ],
    ids=lambda content: "",
)
def test_forms_of_one_pod(content):
    (workload,) = read(content).workloads()

    assert workload.spec == AS_DICT["spec"]


@pytest.mark.parametrize("value", ["12:30:00", "2018-03-28", "=", "'0400'", "!!str 1", "1.2.3", ""])
def test_what_kubernetes_takes_for_a_string(value):
    inventory = read(f"{POD}---\nkind: ConfigMap\nmetadata: {{name: c}}\ndata:\n  1: {value}\n")

    assert inventory.find("ConfigMap", "c", next(inventory.workloads())).keys == ["1"]


@pytest.mark.parametrize(
    ("ours", "theirs", "found"),
    [("a", "a", True), ("a", "b", False), ("a", "", True), ("", "b", True)],
)
def test_objects_are_found_by_namespace(ours, theirs, found):
    pod, secret = (
        POD.replace("app}", f"app, namespace: {ours}}}"),
        SECRET.replace("}", f", namespace: {theirs}}}"),
    )
    inventory = read(f"{pod}---\n{secret}")

    assert bool(inventory.find("Secret", "login", next(inventory.workloads()))) == found


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (POD.replace("  volumes:", " volumes:"), 9, "Broken YAML"),
        (POD.replace("          mountPath", "\tmountPath"), 8, "Broken YAML"),
        (POD.replace("/login", "{{ .Values.path }}"), 8, "unrendered template"),
        (POD.replace("/login", '"{{ .Values.path }}"'), 8, "unrendered template"),
        ("{{- if .Values.on }}\n" + POD, 1, "unrendered template"),
        (
            POD.replace("- name: login\n      secret", "- name: other\n      secret"),
            7,
            "No volume is named 'login'",
        ),
        (POD.replace("0400", "644"), 13, "write 0644"),
        (POD.replace("0400", "'0400'"), 13, "must be at most 0777"),
        (POD + "        items: [{key: a, path: ../a}]\n", 14, "without `..`"),
        (POD + "        items: [{key: a, path: ..a}]\n", 14, "even as its start"),
        (POD.replace("/login\n", "/login\n          subPath: /a\n"), 9, "must be a relative path"),
        (POD + "    - {name: login, emptyDir: {}}\n", 14, "used twice"),
        (POD + "      emptyDir: {}\n", 10, "may have one source"),
        (POD.replace("secretName", "secretname"), 12, "Write `secretName`"),
        (POD.replace("        secretName: login\n", ""), 12, "`secretName` is missing"),
        (POD.replace("volumeMounts", "volumeMount"), 6, "Write `volumeMounts`"),
        (POD.replace("        defaultMode", "      defaultMode"), 13, "not a field of `volumes`"),
        (POD.replace("  volumes:", "volumes:"), 9, "another level"),
        (POD.replace("/login\n", "/login\n          mountPropagation: Bidirectional\n"), 9, "priv"),
        (SECRET.replace("data", "stringdata").replace("metastring", "meta"), 3, "`stringData`"),
        ("a: [" + "1," * load.MOST_VALUES + "]", 1, "more than 800,000 values"),
        ("a: " + "x" * load.LARGEST_OBJECT, 1, "larger than 16 MiB"),
        ("kind: Deployment\nspec:\n  template: 3\n", 3, "must be a mapping"),
        ("kind: Deployment\nspec: {selector: {}}\n", 2, "containers"),
        (SECRET.replace("aGk=", "hunter2"), 4, "not valid base64"),
        (SECRET.replace("aGk=", "*hunter2"), 4, "no anchor"),
        (SECRET.replace("aGk=", '"hunter2'), 5, "Broken YAML"),
        (SECRET.replace("aGk=", "a: hunter2"), 4, "Broken YAML"),
        (SECRET.replace("key:", "hunter2!:"), 4, "A key may have only"),
        (SECRET.replace("Secret", "secret"), 1, "Write Secret"),
        (SECRET.replace("kind: Secret", "apiVersion: v1"), 1, "`kind` is missing"),
        (SECRET.replace("aGk=", "1234"), 4, "must be a string"),
        (SECRET.replace("aGk=", "AAAA" * 400_000), 1, "more than 1 MiB"),
        (b"a: 1\nb: \xe9\n", 2, "neither UTF-8 nor UTF-16"),
        ("a: 1\nb: \x01\n", 2, "control characters"),
        (LAUGHS, 18, "Aliases expand"),
        ("a: &a [*a]", 1, "no anchor"),
        ("[" * 100_000, 1, "deeper than"),
        (b" " * (parts.LARGEST_INPUT + 1), 1, "larger than 64 MiB"),
    ],
    ids=lambda value: str(value) if len(str(value)[:99]) < 30 else "",
)
def test_bad_input_names_the_place_and_the_cause(content, line, cause):
    with pytest.raises(UsageError) as refusal:
        read(content)

    assert str(refusal.value).startswith(f"in.yaml:{line}: ")
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("-", "<stdin>:1: There is no workload"), ("absent.yaml", "Cannot read absent.yaml")],
)
def test_command_exits_2(mountgate, path, cause):
    run = mountgate("replay", path, input=SECRET)

    assert run.status == 2
    assert cause in run.stderr


def test_json_list_may_be_larger_than_one_object():
    items = [{"kind": "Service", "note": "x" * 2000}] * (load.LARGEST_OBJECT // 1000)
    text = json.dumps({"items": items, "kind": "List"})

    assert sum(1 for _ in load.documents(text.encode(), "in.json")) == len(items)


def test_list_is_not_one_object():
    item = "- {kind: Service, ports: [%s]}\n" % ("1," * 1000)
    text = f"apiVersion: v1\nitems:\n{item * (load.MOST_VALUES // 1000 + 1)}kind: List\n"

    assert sum(1 for _ in load.documents(text.encode(), "in.yaml")) == 801


@pytest.mark.parametrize(
    "content",
    [
        POD.replace(
            "secretName: login",
            "secretName: Not_A-name-, optional: true".replace(", ", "\n        "),
        ),
        POD + "  securityContext: {runAsUser: 1.00068e+09, aFieldOfTheFuture: 1}\n",
        f"{POD}---\n{SECRET.replace('aGk=', 'ENC[AES256_GCM]')}sops: {{}}\n",
    ],
    ids=lambda content: "",
)
def test_odd_input_is_accepted(content):
    assert read(content).count() == 1
