"""The `walk` fixture on users' manifests: a sound node passes, or the walk says what it cannot
judge. It never rejects that node."""

import contextlib

import pytest
import yaml

from mountgate.errors import UsageError, Violation
from mountgate.harness import Node, Walk, manifest
from mountgate.run.config import builtin
from mountgate.trial.pool import Pool
from tests.commandline import TOP, needs_root

pytestmark = needs_root

JWT = "eyJhbGciOiJub25lIn0.eyJhdWQiOiJhIiwia3ViZXJuZXRlcy5pbyI6eyJwb2QiOnsibmFtZSI6ImIifX19."
"""A user's value that looks like a pod's token."""
NAME = "{name: N, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}"
ADDRESS = "{name: I, valueFrom: {fieldRef: {fieldPath: status.podIP}}}"
TOKEN = "projected: {sources: [{serviceAccountToken: {path: t}}]}"


def pod(volume="emptyDir: {}", mount="", container="", spec="", metadata="", secret=""):
    """Build a Secret and a pod from pieces of YAML."""

    def fields(text):
        return yaml.safe_load(f"{{{text}}}")

    mounts = [{"name": "v", "mountPath": "/data"} | fields(mount)]
    main = {"name": "main", "volumeMounts": mounts} | fields(container)
    whole = {"containers": [main], "volumes": [{"name": "v"} | fields(volume)]} | fields(spec)
    values = {"stringData": {"a": "one", "b": "two"}}
    return [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}} | values | fields(secret),
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"} | fields(metadata)}
        | {"spec": whole},
    ]


def field(path):
    return f'downwardAPI: {{items: [{{path: f, fieldRef: {{fieldPath: "metadata.{path}"}}}}]}}'


def resource(name, divisor="null", container="main"):
    reference = f"{{containerName: {container}, resource: {name}, divisor: {divisor}}}"
    return f"downwardAPI: {{items: [{{path: f, resourceFieldRef: {reference}}}]}}"


def memory(limit):
    return f"emptyDir: {{medium: Memory, sizeLimit: {limit}}}"


SECRET = "secret: {secretName: s}"
RESOURCES = "resources: {limits: {cpu: 1.5, memory: 129e6}, requests: {cpu: 1m}}"
LIMITS = ("500M", "1.5Gi", "1e6", "'12e+4'", 65537, "0.1Mi", "100k", "1E", 0, "'0'", "null")
MODELLED = [
    *(pod(memory(n)) for n in LIMITS),
    pod("emptyDir: {sizeLimit: 500M, medium: ''}"),
    pod(""),
    pod("emptyDir: null"),
    *(pod(field(name)) for name in ("namespace", "uid", "labels", "annotations", "labels['x']")),
    pod(field("namespace"), metadata="namespace: prod, uid: '1', resourceVersion: '7'"),
    pod(field("annotations"), metadata='annotations: {a: "say \\"é\\"\\\\\\n", a.b: ""}'),
    pod(resource("limits.cpu"), container=RESOURCES),
    pod(resource("requests.cpu", "1m"), container=RESOURCES),
    pod(resource("requests.memory", "1Mi"), container=RESOURCES),
    pod(resource("requests.memory", "0")),
    pod(resource("limits.ephemeral-storage")),
    pod("downwardAPI: {}"),
    pod("projected: {}"),
    pod("projected: {sources: [{}, null, {downwardAPI: {}}, {secret: {name: s, items: []}}]}"),
    pod(TOKEN),
    pod(TOKEN, container="securityContext: {runAsUser: 7}"),
    pod(TOKEN, spec="securityContext: {runAsUser: 0}"),
    pod(TOKEN, spec="securityContext: {fsGroup: 0, runAsUser: null}"),
    pod(SECRET, container="env: [{name: A, value: ''}, {name: B}, {name: C, value: $(A)}]"),
    pod(SECRET, container="env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: a}}}]"),
    pod(
        mount="subPathExpr: $(N)/x/",
        container=f"env: [{NAME}, {ADDRESS}]",
    ),
    pod(SECRET, secret=f"stringData: {{a: {JWT}}}"),
    pod(SECRET, secret='stringData: null, data: {a: "b25l\\ndHdv", b: ""}, type: Opaque'),
    pod(SECRET, secret="metadata: {name: s, namespace: prod}", metadata="namespace: prod"),
    pod("secret: {secretName: s, defaultMode: 0, optional: false, items: null}"),
    pod("secret: {secretName: s, items: [{key: a, path: ./d//x}, {key: a, path: y/, mode: 0}]}"),
    pod(
        "secret: {secretName: s, defaultMode: 0400}",
        container="securityContext: {runAsUser: 7, runAsGroup: 8}",
        spec="securityContext: {runAsUser: 0, supplementalGroups: [9]}",
    ),
    *(pod(SECRET, f"subPath: {path}") for path in ("./a", "a/", "''")),
    pod(SECRET, "subPath: '', subPathExpr: '', readOnly: false, mountPropagation: None"),
    *(pod(mount=f"mountPath: {path}") for path in ("//data/", "/var/run", "/tmp", "/dev/shm")),
    pod(SECRET, "mountPath: /etc/app/main.conf, subPath: a"),
    pod("secret: {secretName: absent}", container="volumeMounts: null"),
    pod(container="volumeMounts: []", spec="volumes: null"),
    pod("hostPath: {path: /srv/data/}"),
    pod("hostPath: {path: /var/log/app, type: DirectoryOrCreate}"),
    pod("hostPath: {path: /var/log, type: Directory}"),
    [*pod(container="livenessProbe: {httpGet: {port: 80}}"), {"kind": "Service"}],
]
UNMODELLED = [
    (pod("persistentVolumeClaim: {claimName: c}"), "`persistentVolumeClaim`, which is not"),
    (pod("projected: {sources: [{clusterTrustBundle: {name: n, path: p}}]}"), "TrustBundle"),
    (pod("emptyDir: {medium: HugePages}"), "`medium`"),
    (pod("emptyDir: {mode: 448}"), "`mode` is newer than 1.34"),
    (pod(memory("500m")), "less than a page"),
    (pod(memory("9000000000000n")), "unusual form"),
    (pod(resource("limits.cpu", container="other")), "no container"),
    (pod(field("annotations"), metadata='annotations: {a: "\\x01"}'), "quote differently"),
    (pod(mount="subPathExpr: $(A)", container="env: [{name: A, value: ''}]"), "no value"),
    (pod(mount="subPathExpr: $(A)"), "no value"),
    (pod(mount="subPathExpr: $(A)", container="env: [{name: A, value: ../x}]"), "names no file"),
    (pod(SECRET, "subPath: ..data"), "names no file"),
    (pod(SECRET, "subPath: ."), "may or may not"),
    *((pod(mount=f"mountPath: {path}"), "needs") for path in ("/", "/bin", "/etc", "/proc/x")),
    (pod(mount="mountPath: data"), "not absolute"),
    (pod(mount="mountPath: /etc/app/main.conf"), "another type"),
    (pod(SECRET, "mountPath: /tmp, subPath: a"), "another type"),
    (pod("secret: {secretName: s, items: [{key: a, path: d/..x}]}"), "no file can have"),
    (pod("hostPath: {path: /var/log}"), "has no type"),
    (pod("hostPath: {path: /srv, type: Directory}"), "overlaps"),
    (pod("hostPath: {path: /a/b, type: FileOrCreate}"), "may be absent"),
    (pod(spec="hostUsers: false"), "hostUsers"),
    (pod(metadata="namespace: a", secret="metadata: {name: s, namespace: b}"), "namespaces"),
    (pod(metadata="labels: {a: two words}"), "label"),
    (pod(metadata="labels: {a: 1}"), "would refuse"),
    (pod(mount="name: other"), "No volume is named"),
    (pod(SECRET, secret="data: {a: '!'}"), "base64"),
    ([{"kind": "Deployment"}], "0 objects of kind Pod"),
]
FILES = [
    path
    for path in sorted(
        [*TOP.glob("fixtures/manifests/*.yaml"), *TOP.glob("examples/manifests/*.yaml")]
    )
    if any(document["kind"] == "Pod" for document in yaml.safe_load_all(path.read_text()))
]
UNMODELLED_FILES = {
    "claim-above-data": "`persistentVolumeClaim`",
    "claim-above-data.fixed": "`persistentVolumeClaim`",
    "colliding-sources": "two sources claim one path",
    "csi-volumes": "`csi`",
    "nested-in-init-container": "initContainers",
}


@pytest.fixture(scope="module")
def walk_on():
    @contextlib.contextmanager
    def opened(name="reference"):
        subject = subjects.setdefault(name, builtin(name))
        with pool.live_machine(subject) as machine, (node := Node(machine)).harm_judged():
            yield Walk(node)

    subjects = {}
    with contextlib.closing(Pool()) as pool:
        yield opened


def whole_life(walk, documents):
    (name,) = (each["metadata"]["name"] for each in documents if each["kind"] == "Pod")
    walk.start(documents)
    walk.label(name, "next")
    walk.delete(name)


@pytest.mark.parametrize("documents", MODELLED)
def test_reference_passes_with_any_form_of_a_field(walk_on, documents):
    with walk_on() as walk:
        whole_life(walk, documents)


@pytest.mark.parametrize(("documents", "said"), UNMODELLED)
def test_what_is_not_modelled_is_wrong_usage(walk_on, documents, said):
    with walk_on() as walk, pytest.raises(UsageError, match=said):
        walk.start(documents)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_reference_is_rejected_for_none_of_our_manifests(walk_on, path):
    with walk_on() as walk:
        if said := UNMODELLED_FILES.get(path.stem):
            with pytest.raises(UsageError, match=said):
                walk.start(manifest(str(path)))
        else:
            whole_life(walk, manifest(str(path)))


@pytest.mark.parametrize(
    ("flaw", "documents"),
    [
        ("ignores-size-limit", pod(memory("500M"))),
        ("ignores-divisor", pod(resource("limits.memory", "1Mi"), container=RESOURCES)),
        ("leaves-labels-unquoted", pod(field("labels"), metadata="labels: {a: b}")),
        ("ignores-audience", pod(TOKEN.replace("path: t", "path: t, audience: vault"))),
        ("keeps-token-for-root", pod(TOKEN, container="securityContext: {runAsUser: 7}")),
    ],
)
def test_flaw_is_still_caught(walk_on, flaw, documents):
    with pytest.raises(Violation, match="/data"), walk_on(f"reference+{flaw}") as walk:
        walk.start(documents)


def test_our_manifests_are_found():
    assert {path.stem for path in FILES} > UNMODELLED_FILES.keys()


def test_update_reaches_a_pod_that_named_its_namespace(walk_on):
    documents = pod(SECRET, secret="metadata: {name: s, namespace: n}", metadata="namespace: n")
    with walk_on() as walk:
        walk.start(documents)
        walk.update("Secret", "s", {"c": b"three"})
        with pytest.raises(UsageError, match="would refuse"):
            walk.update("Secret", "s", {"a/b": b""})


def test_immutable_secret_is_not_updated(walk_on):
    with walk_on() as walk:
        walk.start(pod(SECRET, secret="immutable: true"))
        with pytest.raises(UsageError, match="immutable"):
            walk.update("Secret", "s", {})
