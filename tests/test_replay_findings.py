"""Each kind of mistake that replay finds, beside the manifests that only look like it."""

from pathlib import Path

import pytest
import yaml

from tests.commandline import Mountgate

OBJECTS = r"""
- {kind: ConfigMap, metadata: {name: site}, immutable: true, data: {site.conf: a, run.sh: "#!/bin/sh\n", bare.sh: a, dos.sh: "#!/bin/sh\r\n"}}
- {kind: ConfigMap, metadata: {name: live}, data: {live.conf: a}}
- {kind: ConfigMap, metadata: {name: shards}, immutable: true, data: {s-0: a, s-1: a}}
- {kind: ConfigMap, metadata: {name: trust, labels: {config.openshift.io/inject-trusted-cabundle: "true"}}}
- {kind: ConfigMap, metadata: {name: billing-settings}, data: {a: a}}
- {kind: ConfigMap, metadata: {name: elsewhere, namespace: other}, data: {a: a}}
- {kind: Secret, metadata: {name: hook}}
- {kind: ConfigMap, metadata: {name: start}, data: {start.sh: "#!/bin/sh\nedit() { sed -i s/a/b/ \"$1\"; }\n[ -z \"$EDIT\" ] || edit \"$EDIT\"\n"}}
- {kind: ConfigMap, metadata: {name: places}, data: {DATA_DIR: /app/data, app.ini: "# db_path = /old\nstorage_path = /srv/store\n"}}
- {kind: Secret, metadata: {name: bot, annotations: {kubernetes.io/service-account.name: a}}, type: kubernetes.io/service-account-token}
- {kind: PersistentVolumeClaim, metadata: {name: raw}, spec: {volumeMode: Block}}
- {kind: Certificate, apiVersion: cert-manager.io/v1, metadata: {name: a}, spec: {secretName: billing}}
"""  # noqa: E501
VOLUMES = {
    "site": {"configMap": {"name": "site"}},
    "tools": {"configMap": {"name": "site", "defaultMode": 0o555}},
    "live": {"configMap": {"name": "live"}},
    "shards": {"configMap": {"name": "shards"}},
    "unknown": {"secret": {"secretName": "unknown"}},
    "start": {"configMap": {"name": "start", "defaultMode": 0o555}},
    "places": {"configMap": {"name": "places"}},
    "work": {"emptyDir": {}},
    "spare": {"emptyDir": {}},
    "claim": {"persistentVolumeClaim": {"claimName": "data"}},
    "again": {"persistentVolumeClaim": {"claimName": "data"}},
    "raw": {"persistentVolumeClaim": {"claimName": "raw"}},
    "image": {"image": {"reference": "a"}},
    "root": {"hostPath": {"path": "/"}},
    "log": {"hostPath": {"path": "/srv/log"}},
    "devices": {"hostPath": {"path": "/dev"}},
}
POD_NAME = [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]


def container(*mounts, **fields):
    """Each mount is `volume path [field=value]…`."""

    def mount(name, path, *rest):
        pairs = (each.split("=") for each in rest)
        return {"name": name, "mountPath": path} | {k: yaml.safe_load(v) for k, v in pairs}

    return {"image": "a", "volumeMounts": [mount(*each.split()) for each in mounts]} | fields


def workload(*containers, init=(), own=None, kind="Deployment", annotations=(), **outer):
    named = [{"name": f"c{n}"} | each for n, each in enumerate((*init, *containers))]
    used = {mount["name"] for each in named for mount in each["volumeMounts"]}
    sources = {name: each for name, each in VOLUMES.items() if name in used} | {"own": own or {}}
    volumes = [{"name": name} | each for name, each in sources.items()]
    spec = {"initContainers": named[: len(init)], "containers": named[len(init) :]}
    template = {"metadata": {"annotations": dict(annotations)}, "spec": spec | {"volumes": volumes}}
    return {"kind": kind, "spec": {"selector": {}, "template": template} | outer}


def one(*mounts, **fields):
    options = {key: fields.pop(key) for key in ("own", "kind", "annotations") if key in fields}
    return workload(container(*mounts, **fields), **options)


def script(text, *mounts):
    return one(*mounts, command=["sh", "-c", text])


def items(kind, name, key):
    field = "secretName" if kind == "secret" else "name"
    return {kind: {field: name, "items": [{"key": key, "path": "a"}]}}


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def shards(replicas):
    mount = container("shards /etc/shard subPathExpr=$(POD)", env=POD_NAME)
    return workload(mount, kind="StatefulSet", replicas=replicas) | {"metadata": {"name": "s"}}


NESTED = ("work /app readOnly=true", "spare /app/cache")
LOCKED = {"readOnlyRootFilesystem": True}
LIVE_FILE = "live /etc/live.conf subPath=live.conf"

# In capitals, a kind is a break.
CASES = {
    "script-mode": (one("site /s", command=["/s/run.sh"]), "NOT-EXECUTABLE"),
    "script-mode-of-unknown-object": (one("unknown /s", command=["/s/a"]), "NOT-EXECUTABLE"),
    "script-in-probe": (
        one("site /s", livenessProbe={"exec": {"command": ["/s/run.sh"]}}),
        "NOT-EXECUTABLE",
    ),
    "script-by-relative-path": (
        one("site /s", command=["./run.sh"], workingDir="/s"),
        "NOT-EXECUTABLE",
    ),
    "script-from-shell": (script("set -e\n/s/run.sh\necho done", "site /s"), "NOT-EXECUTABLE"),
    "script-in-branch": (script("if a; then /s/run.sh; fi", "site /s"), "not-executable"),
    "script-whose-failure-is-lost": (script("/s/run.sh; serve", "site /s"), "not-executable"),
    "script-with-fallback": (script("/s/run.sh || true", "site /s"), ""),
    "script-in-array": (script('a=(\n"/s/site.conf"\n)\nserve "${a[@]}"', "site /s"), ""),
    "script-with-no-first-line": (one("tools /s", command=["/s/bare.sh"]), "NOT-EXECUTABLE"),
    "script-with-crlf": (one("tools /s", command=["/s/dos.sh"]), "NOT-EXECUTABLE"),
    "script-that-runs": (one("tools /s", command=["/s/run.sh"]), ""),
    "script-for-a-shell": (one("site /s", command=["bash", "/s/bare.sh"]), ""),
    "script-misnamed": (one("site /s", command=["bash"], args=["/s/ran.sh"]), "COMMAND-MISSING"),
    "script-without-its-ending": (one("site /s", command=["node", "/s/run"]), ""),
    "script-on-search-path": (one("site /s", command=["bash", "a.sh"], workingDir="/s"), ""),
    "command-covered": (one("site /srv", command=["/srv/bin/web"]), "COMMAND-MISSING"),
    "command-under-empty-dir": (one("work /srv", command=["/srv/web"]), "COMMAND-MISSING"),
    "command-from-init": (
        workload(container("work /srv", command=["/srv/web"]), init=[container("work /out")]),
        "",
    ),
    "command-from-a-neighbour": (
        workload(container("work /srv", command=["/srv/web"]), container("work /out")),
        "",
    ),
    "write-beneath-host-path": (script("touch /h/run/a", "root /h readOnly=true"), ""),
    "command-on-claim": (one("claim /srv", command=["/srv/web"]), ""),
    "chown-of-config": (one("site /c", command=["chown", "1", "/c/run.sh"]), "WRITE-REFUSED"),
    "chown-above-config": (script("chown -R 1 /d", "claim /d", "site /d/c"), "WRITE-REFUSED"),
    "redirection-to-config": (script("echo a > /c/b; serve", "site /c"), "write-refused"),
    "copy-from-config": (
        script("cp /c/run.sh /w/ && chmod +x /w/run.sh", "site /c", "work /w"),
        "",
    ),
    "write-by-variable": (script('D=/c; touch "$D/a"', "site /c"), "write-refused"),
    "write-after-a-here-document": (
        script("cat <<END\ntouch /c/a\nEND\ntouch /c/b", "site /c"),
        "WRITE-REFUSED",
    ),
    "write-in-a-here-document": (script("cat <<END\ntouch /c/a\nEND", "site /c"), ""),
    "write-that-is-tested": (script("if [ -w /c/a ]; then touch /c/a; fi", "site /c"), ""),
    "write-of-what-is-there": (script("[ -f /c/run.sh ] || touch /c/run.sh", "site /c"), ""),
    "write-of-what-is-not-there": (script("[ -f /c/a ] || touch /c/a", "site /c"), "write-refused"),
    "write-in-a-function-that-is-not-called": (script("f() { touch /c/a; }; serve", "site /c"), ""),
    "write-after-exit": (script("exit 0; touch /c/a", "site /c"), ""),
    "write-in-another-case": (script("case a in b) touch /c/a;; a) :;; esac", "site /c"), ""),
    "write-in-a-loop": (script("for d in /w /c; do touch $d/a; done", "site /c"), "write-refused"),
    "write-by-mounted-script": (
        one("start /s", "site /c", command=["/s/start.sh"], env=env(EDIT="/c/site.conf")),
        "write-refused",
    ),
    "write-that-the-mounted-script-skips": (
        one("start /s", "site /c", command=["/s/start.sh"], env=env(EDIT="")),
        "",
    ),
    "script-that-calls-itself": (script("f() { f; f; }; f; A=a; A=$A$A", "site /c"), ""),
    "script-that-doubles-its-arguments": (script('set -- "$@" "$@" a\n' * 99, "site /c"), ""),
    "script-that-cannot-be-parsed": (script("touch /c/a; if $(", "site /c"), ""),
    "script-in-the-background": (script("/s/run.sh &", "site /s"), "not-executable"),
    "edit-of-a-mount-point": (
        one("claim /a subPath=a", command=["sed", "-i.bak", "s/a/b/", "/a"]),
        "write-refused",
    ),
    "write-to-read-only-root": (
        one(command=["sh", "-c", "echo a >/tmp/a"], securityContext=LOCKED),
        "write-refused",
    ),
    "write-beside-read-only-root": (
        one("work /tmp", command=["sh", "-c", "echo >/tmp/a 2>/dev/null"], securityContext=LOCKED),
        "",
    ),
    "chown-without-root": (
        one("work /w", command=["chown", "-R", "7", "/w"], securityContext={"runAsUser": 7}),
        "write-refused",
    ),
    "entrypoint-of-a-well-known-image": (
        one("site /etc/cassandra", image="cassandra:4.1"),
        "write-refused",
    ),
    "well-known-image-for-its-tools": (
        one("site /etc/cassandra", image="cassandra:4.1", args=["nodetool"]),
        "",
    ),
    "claim-above-declared-volume": (
        one("claim /var/lib/postgresql", image="postgres:17"),
        "data-outside-claim",
    ),
    "claim-above-moved-data": (
        one(
            "claim /var/lib/postgresql",
            image="postgres:17",
            env=env(PGDATA="/var/lib/postgresql/a"),
        ),
        "",
    ),
    "claim-where-the-data-used-to-be": (
        one("claim /var/lib/postgresql/data", image="postgres:18.1"),
        "data-outside-claim",
    ),
    "claim-above-volume-for-a-dump": (
        one("claim /var/lib", image="mysql:8", command=["tar"]),
        "data-outside-claim",
    ),
    "claim-above-an-empty-dir": (
        one("claim /a", "work /a/b", args=["--data-dir=/a/b"]),
        "data-outside-claim",
    ),
    "claim-of-a-namesake": (one("claim /var/lib/postgresql", image="acme/postgres:17"), ""),
    "claim-beside-declared-volume": (one("claim /db", image="mysql:8"), "data-outside-claim"),
    "claim-for-a-dump": (one("claim /out", image="mysql:8", command=["mysqldump"]), ""),
    "claim-on-one-declared-volume": (one("claim /data/db", image="mongo:7"), ""),
    "claim-beside-variable": (
        one("claim /data", envFrom=[{"configMapRef": {"name": "places"}}]),
        "data-outside-claim",
    ),
    "claim-beside-argument": (one("claim /a", args=["--data-dir", "/b"]), "data-outside-claim"),
    "claim-beside-setting": (one("claim /a", "places /c"), "data-outside-claim"),
    "claim-on-setting": (one("claim /srv", "places /c"), ""),
    "claim-for-something-else": (one("claim /a", args=["--data-dir=/b", "--logs=/a/l"]), ""),
    "claim-with-lost-and-found": (
        one("claim /var/lib/postgresql/data", image="postgres:16"),
        "claim-not-empty",
    ),
    "claim-with-subpath": (
        one("claim /var/lib/postgresql/data subPath=a", image="postgres:16"),
        "",
    ),
    "directory-named-like-its-key": (
        one("own /etc/a", own=items("configMap", "site", "run.sh")),
        "file-is-directory",
    ),
    "removed-volume": (one("own /a", own={"gitRepo": {"repository": "a"}}), "volume-removed"),
    "misnamed-argument": (one("site /c", args=["--config=/c/site.yaml"]), "path-missing"),
    "argument-beside-its-volume": (one("site /c", args=["-c", "/d/site.conf"]), "path-missing"),
    "argument-for-a-copy": (script("cp /c/* /d; a /d/site.conf", "site /c"), ""),
    "data-on-read-only-root": (
        one(args=["--data-dir=/d"], securityContext=LOCKED),
        "write-refused",
    ),
    "right-argument": (one("site /c", args=["--config=/c/site.conf"]), ""),
    "forgotten-subpath": (one("live /etc/live.conf"), "file-is-directory"),
    "directory-named-like-a-file": (one("live /c/live.conf", args=["/c/live.conf/live.conf"]), ""),
    "file-that-nobody-writes": (one("work /etc/a.yaml subPath=a.yaml"), "file-is-directory"),
    "file-from-init": (
        workload(container("work /etc/a.yaml subPath=a.yaml"), init=[container("work /out")]),
        "",
    ),
    "file-for-directory": (one("site /c subPath=run.sh", args=["/c/run.sh"]), "directory-is-file"),
    "file-on-etc": (one("site /etc subPath=run.sh"), "CANNOT-START"),
    "file-on-the-stand-in's-directory": (one("site /etc/app subPath=run.sh"), ""),
    "programs-covered": (one("site /usr/bin"), "directory-hidden"),
    "one-path-twice": (one("site /c", "live /c//"), "MOUNT-COVERED"),
    "one-path-by-link": (one("site /run/c", "live /var/run/c"), "mount-covered"),
    "claim-covered-by-link": (one("claim /run/a/b", "work /var/run/a"), "mount-covered"),
    "one-mount-twice": (one("site /c", "site /c/"), ""),
    "mount-in-proc": (one("log /proc/sys"), "CANNOT-START"),
    "misnamed-object": (
        one("own /c", own={"configMap": {"name": "billing-setings"}}),
        "object-missing",
    ),
    "object-of-other-kind": (
        one("own /c", own={"secret": {"secretName": "billing-settings"}}),
        "object-missing",
    ),
    "object-in-other-namespace": (
        one("own /c", own={"configMap": {"name": "elsewhere"}}),
        "object-missing",
    ),
    "object-of-an-operator": (one("own /c", own={"secret": {"secretName": "billing"}}), ""),
    "key-of-a-token": (one("own /c", own=items("secret", "bot", "ca.crt")), ""),
    "key-that-is-injected": (one("own /c", own=items("configMap", "trust", "ca")), ""),
    "key-of-an-empty-secret": (one("own /c", own=items("secret", "hook", "a")), "cannot-start"),
    "key-missing-hides-nothing": (
        one("own /c", "site /a subPath=absent", own=items("configMap", "site", "b")),
        "CANNOT-START SUBPATH-ABSENT",
    ),
    "absent-key-is-tested": (
        script("[ -f /c/a ] && cat /c/a", "site /c/a subPath=a"),
        "subpath-absent",
    ),
    "unknown-medium": (one("own /c", own={"emptyDir": {"medium": "memory"}}), "CANNOT-START"),
    "block-claim-is-mounted": (one("raw /d"), "CANNOT-START"),
    "claim-twice": (one("claim /a", "again /b"), "claim-twice"),
    "variable-undefined": (one("work /l subPathExpr=$(POD)"), "CANNOT-START"),
    "variable-defined": (one("work /l subPathExpr=$(POD)", env=POD_NAME), ""),
    "variable-from-unknown-object": (
        one("work /l subPathExpr=$(POD)", envFrom=[{"secretRef": {"name": "unknown"}}]),
        "",
    ),
    "variable-in-subpath": (one("work /l subPath=$(POD)", env=POD_NAME), "subpath-literal"),
    "key-for-each-replica": (shards(2), ""),
    "replica-with-no-key": (shards(3), "SUBPATH-ABSENT"),
    "under-read-only": (one(*NESTED), "CANNOT-START"),
    "mount-point-from-init": (
        workload(container(*NESTED), init=[container("work /w", command=["mkdir", "/w/cache"])]),
        "",
    ),
    "mount-point-from-init-perhaps": (
        workload(container(*NESTED), init=[container("work /w")]),
        "mount-point-needed",
    ),
    "mount-point-by-luck": (
        workload(container("work /w", "spare /w/cache"), container(*NESTED)),
        "mount-point-needed",
    ),
    "mount-point-in-image": (one("image /m", "work /m/cache"), "mount-point-needed"),
    "mount-point-on-host": (one("root /h readOnly=true", "log /h/srv/log"), ""),
    "read-only-devices": (one("devices /dev readOnly=true"), "mount-point-needed"),
    "read-only-empty-dir-on-dev": (one("work /dev readOnly=true"), "CANNOT-START"),
    "termination-log-moved": (
        one("devices /dev readOnly=true", terminationMessagePath="/tmp/l"),
        "",
    ),
    "file-of-claim-in-config": (one("site /c", "claim /c/a.yaml subPath=a.yaml"), "cannot-start"),
    "stale": (one(LIVE_FILE), "stale-subpath"),
    "stale-with-checksum": (one(LIVE_FILE, annotations={"checksum/config": "1"}), ""),
    "stale-with-secret's-checksum": (
        one(LIVE_FILE, annotations={"checksum/secret": "1"}),
        "stale-subpath",
    ),
    "stale-with-reloader": (one(LIVE_FILE, annotations={"reloader.stakater.com/auto": "true"}), ""),
    "stale-but-generated": (
        one("own /a subPath=a", own={"configMap": {"name": "generated-7g2f9h5m6k"}}),
        "",
    ),
    "stale-in-a-job": (one(LIVE_FILE, kind="Job"), ""),
    "ignored-by-annotation": (
        one(LIVE_FILE, annotations={"mountgate/ignore": "stale-subpath"}),
        "",
    ),
    "one-cause-is-one-finding": (
        one("site /a readOnly=false", "live /b readOnly=false"),
        "read-only-ignored",
    ),
    "custom-resource": (
        one("own /c", own=items("configMap", "site", "b"), kind="Rollout")
        | {"apiVersion": "a.io/v1"},
        "CANNOT-START",
    ),
    "custom-resource-whose-operator-adds": (
        one("added /c", "work /w subPathExpr=$(A)", kind="Fleet") | {"apiVersion": "a.io/v1"},
        "",
    ),
}


def kinds_by_file(findings, names):
    found = dict.fromkeys(names, "")
    for each in sorted(findings, key=lambda each: each["kind"]):
        name = Path(each["file"]).stem
        kind = each["kind"].upper() if each["severity"] == "break" else each["kind"]
        found[name] = f"{found[name]} {kind}".strip()
    return found


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cases")
    (directory / "objects.yaml").write_text(OBJECTS)
    for name, (document, _) in CASES.items():
        metadata = {"name": "app", "namespace": "ours"} | document.get("metadata", {})
        (directory / f"{name}.yaml").write_text(yaml.safe_dump(document | {"metadata": metadata}))
    run = Mountgate(directory).with_report("replay", ".")
    assert (run.report["errors"], run.report["workloads"]) == ([], len(CASES))
    return run.report["findings"]


def test_each_case_has_its_findings_and_no_other(findings):
    assert kinds_by_file(findings, CASES) == {name: kinds for name, (_, kinds) in CASES.items()}
    assert not [each for each in findings if "node is at fault" in each["suggestion"]]
