"""What replay refuses, beside what a dry run on the real API server refuses."""

import json
import os

import pytest
import yaml

from mountgate.kube.kubelet import releases
from mountgate.kube.manifest import load
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Unusable
from mountgate.node.sandbox.layout import Blueprint
from tests import inside
from tests.commandline import TOP

pytestmark = pytest.mark.kubernetes

VALID = yaml.safe_load((TOP / "tests" / "valid_objects.yaml").read_text())
OF_EACH_TYPE = [None, "", 1, 1.5, True, [], {}, ["a"], [None], {"subPath": "b"}]
NUMBERS = [-1, 0, 2.0, 256, 511, 512, 599, 600, 2**31, 2**32 + 1]
TEXTS = [
    *("a", "b", "A", "a-", "a.b", "a_b", "a b", "a/b", "a:b", "a" * 64, "a" * 300, "é", "$(A)"),
    *(
        ".",
        "..",
        "..a",
        "a/..",
        "a/..b",
        "../a",
        "/a",
        "/a/",
        "/b",
        "/dev/b",
        "/a/../b",
        "YQ",
        "YQ==",
    ),
    *("0", "1", "1m", "1000m", "-1", "1e3", "1Ki", "1ki", "1024Mi", "2Mi", "1 Gi", "1GB", "[]"),
    *("None", "Bidirectional", "HostToContainer", "Disabled", "IfPossible", "File", "Block"),
    *("ReadWriteOncePod", "limits.hugepages-2Mi", "limits.gpu", "spec.nodeName", "metadata.uid"),
    *("metadata.labels['a/b']", "metadata.labels['A.b/c']", "metadata.annotations['A.b/c']"),
    *("metadata.labels['a b']", "metadata.name['a']"),
]
KEYS = ["a", "b", "a b", "a/b", ".", "..a", ".a", "a" * 254]
STRAYS = {
    "emptyDir": {},
    "secret": {"name": "a"},
    "subPath": "a",
    "subPathExpr": "a",
    "defaultMode": 1,
    "fieldRef": {"fieldPath": "metadata.name"},
    "volumes": [],
    "fsGroup": 1,
}


def pod(container=(), volume=None, **spec):
    volumes = [
        {"name": "a", "emptyDir": {}},
        {"name": "b", "persistentVolumeClaim": {"claimName": "b"}},
    ]
    spec = {
        "containers": [{"name": "app", "image": "app", **dict(container)}],
        "volumes": [volume] if volume else volumes,
        "serviceAccountName": "default",
    } | spec
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}


def stateful_set(spec):
    labels = {"app": "a"}
    template = pod({"volumeMounts": [{"name": "a", "mountPath": "/a"}]}, volumes=[])
    template = {"metadata": {"labels": labels}, "spec": template["spec"]}
    spec = {"selector": {"matchLabels": labels}, "template": template} | spec
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "a"}, "spec": spec}


def spoilt(value, is_thorough):
    """Yield a value with each single mistake, or with what only looks like one."""
    if isinstance(value, list):
        yield [*value, value[0]]
        for at, entry in enumerate(value):
            for other in (*OF_EACH_TYPE, *spoilt(entry, is_thorough)):
                yield [*value[:at], other, *value[at + 1 :]]
    elif isinstance(value, dict):
        for key, inner in value.items():
            rest = {name: each for name, each in value.items() if name != key}
            yield rest
            yield from (rest | {name: inner} for name in (key.lower(), f"{key}s"))
            for other in (*OF_EACH_TYPE, *spoilt(inner, is_thorough)):
                yield value | {key: other}
            if key in ("data", "binaryData", "stringData"):
                yield from (value | {key: inner | {name: "YQ=="}} for name in KEYS)
        yield from (value | {key: stray} for key, stray in STRAYS.items() if is_thorough)
    elif is_thorough and not isinstance(value, bool):
        yield from TEXTS if isinstance(value, str) else NUMBERS


def documents():
    """Yield each valid object, with its mutants."""
    groups = {
        "volumes": lambda fields: pod(volume=fields),
        "in-tree volumes": lambda fields: pod(volume=fields),
        "containers": pod,
        "pods": lambda fields: pod(**fields),
        "claims": stateful_set,
        "objects": lambda fields: {"apiVersion": "v1"} | fields,
    }
    for group, build in groups.items():
        for valid in VALID[group]:
            fixed = {"kind": valid.pop("kind")} if "kind" in (valid := dict(valid)) else {}
            valid |= {"name": "a"} if "volumes" in group else {}
            mutants = spoilt(valid, is_thorough=group != "in-tree volumes")
            distinct = dict.fromkeys(json.dumps(build(each | fixed)) for each in mutants)
            yield json.dumps(build(valid | fixed)), [*distinct]


def our_refusal(text):
    with Inventory() as inventory:
        left = inventory.add(load.readings(text.encode(), "in.json"))
        return next((each.cause for each in left if isinstance(each, Unusable)), "")


def test_we_refuse_what_it_refuses_and_accept_what_it_accepts(sandboxes):
    step = 1 if os.environ.get("MOUNTGATE_EVERY_SCENARIO") else 3
    valid, mutants = zip(*documents(), strict=True)
    texts = [*valid, *(text for each in mutants for text in each[::step])]
    directory = releases.install("1.34.3")

    with sandboxes.create(Blueprint(carried=(str(TOP), str(directory)))) as sandbox:
        theirs = sandbox.call(inside.dry_runs, directory, texts)

    assert not any(theirs[: len(valid)])
    assert len(texts) / 4 < sum(map(bool, theirs)) < len(texts) * 3 / 4
    pairs = zip(texts, map(our_refusal, texts), theirs, strict=True)
    print(len(texts), "objects,", sum(map(bool, theirs)), "refused")
    assert [(ours or real, text) for text, ours, real in pairs if bool(ours) != bool(real)] == []
