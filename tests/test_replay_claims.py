"""Claims that nothing mounts, that too many pods need, or that their user cannot write to."""

import yaml

from tests.test_replay_findings import container, kinds_by_file, workload

DATA = {"persistentVolumeClaim": {"claimName": "data"}}
SIZE = {"resources": {"requests": {"storage": "1Gi"}}}
RECREATE = {"type": "Recreate"}
TOGETHER = {
    "podAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname"}
        ]
    }
}


def claim(mode="ReadWriteOnce", name="data", **spec):
    spec = {"accessModes": [mode], **SIZE, **spec}
    return {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def app(*mounts, own=DATA, name="app", pod=(), init=(), user=None, **outer):
    security = {"securityContext": {"runAsUser": user}} if user else {}
    found = workload(container(*mounts, **security), own=own, init=init, **outer)
    found["spec"]["template"]["spec"] |= dict(pod)
    return found | {"apiVersion": "apps/v1", "metadata": {"name": name}}


def single(*mounts, **options):
    return app(*mounts, strategy=RECREATE, **options)


def with_template(*mounts, **options):
    return app(*mounts, own=None, kind="StatefulSet", volumeClaimTemplates=[claim()], **options)


def other(kind, **fields):
    return {"apiVersion": "example.test/v1", "kind": kind, "metadata": {"name": "a"}} | fields


SCALER = other("HorizontalPodAutoscaler") | {
    "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "app"}, "maxReplicas": 3}
}
CASES = {
    "sound": ([single("own /d"), claim()], ""),
    "never-named": ([app(own=None), claim(name="lonely")], "claim-unused"),
    "named-by-an-operator": ([claim(name="db"), other("Db", spec={"existing": "db"})], ""),
    "made-for-a-replica": ([with_template("data /d"), claim(name="data-app-4")], ""),
    "never-mounted": ([single(), claim()], "claim-unused"),
    "template-never-mounted": ([with_template()], "claim-unused"),
    "mounted-only-at-the-start": ([single(init=[container("own /d")]), claim()], "claim-unused"),
    "replicas": ([app("own /d", replicas=2), claim()], "claim-shared"),
    "replicas-on-a-share": ([app("own /d", replicas=2), claim("ReadWriteMany")], ""),
    "replicas-with-a-claim-each": ([with_template("data /d", replicas=2)], ""),
    "replicas-on-one-node": ([app("own /d", replicas=2, pod={"affinity": TOGETHER}), claim()], ""),
    "replicas-on-one-node-for-one-pod": (
        [app("own /d", replicas=2, pod={"nodeName": "a"}), claim("ReadWriteOncePod")],
        "claim-shared",
    ),
    "daemon-set": ([app("own /d", kind="DaemonSet"), claim()], "claim-shared"),
    "autoscaled": ([single("own /d"), claim(), SCALER], "claim-shared"),
    "two-workloads": (
        [single("own /d"), single("own /d", name="worker"), claim()],
        "claim-shared claim-shared",
    ),
    "with-a-job": ([single("own /d"), app("own /d", kind="Job"), claim()], ""),
    "rolling-update": ([app("own /d"), claim()], "rollout-blocked"),
    "rolling-update-that-stops-first": (
        [app("own /d", strategy={"rollingUpdate": {"maxUnavailable": 1}}), claim()],
        "",
    ),
    "user-without-group": ([with_template("data /d", user=7)], "unwritable"),
    "user-with-group": (
        [with_template("data /d", user=7, pod={"securityContext": {"fsGroup": 7}})],
        "",
    ),
    "user-after-root": ([with_template("data /d", user=7, init=[container("data /d")])], ""),
    "user-on-an-old-volume": ([single("own /d", user=7), claim(volumeName="old")], ""),
    "user-on-a-new-host-path": (
        [app("own /d", user=7, own={"hostPath": {"path": "/a", "type": "DirectoryOrCreate"}})],
        "unwritable",
    ),
}


def test_each_case_has_its_findings_and_no_other(mountgate, tmp_path):
    for name, (documents, _) in CASES.items():
        own = [each | {"metadata": each["metadata"] | {"namespace": name}} for each in documents]
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump_all(own))

    run = mountgate.with_report("replay", ".")

    assert (run.status, run.report["errors"]) == (0, [])
    found = kinds_by_file(run.report["findings"], CASES)
    assert found == {name: kinds for name, (_, kinds) in CASES.items()}


def test_unused_claim_can_be_accepted_and_is_not_guessed_from_a_part(mountgate):
    def findings(*documents, more=""):
        text = yaml.safe_dump_all(documents) + more
        return mountgate.with_report("replay", "-", "--allow-empty", input=text).report["findings"]

    accepted = claim()
    accepted["metadata"]["annotations"] = {"mountgate/ignore": "claim-unused"}

    assert [each["workload"] for each in findings(app(own=None), claim())] == [
        "PersistentVolumeClaim/data"
    ]
    assert findings(app(own=None), accepted) == []
    assert findings(claim()) == []
    assert findings(app(own=None), claim(), more="---\na: [\n") == []
