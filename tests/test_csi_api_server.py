"""--csi-api-server, with a plugin that reads and writes objects as one in a cluster would."""

import pytest

from tests.commandline import TOP
from tests.csi_calls import PLUGIN, variant

pytestmark = pytest.mark.kubernetes

RESOURCE = """
---
apiVersion: example.test/v1
kind: Greeting
metadata: {name: usual, namespace: shop, resourceVersion: "7", uid: of-another-cluster}
spec: {text: hello}
status: {ready: true}
"""
DEFINITION = """
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: greetings.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""
NODE = """
---
apiVersion: v1
kind: Node
metadata: {name: worker-7, labels: {rack: r1}}
"""
VOLUMES = (TOP / "fixtures/manifests/csi-volumes.yaml").read_text()
IN_CLUSTER = """
def api(self, path, body=None, method=None):
    import json, ssl, urllib.request
    account = Path("/var/run/secrets/kubernetes.io/serviceaccount")
    server = "https://{KUBERNETES_SERVICE_HOST}:{KUBERNETES_SERVICE_PORT}".format(**os.environ)
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    assert config["clusters"][0]["cluster"]["server"] == server
    headers = {"Authorization": f"Bearer {(account / 'token').read_text()}"}
    headers["Content-Type"] = "application/json"
    request = urllib.request.Request(server + path, body and json.dumps(body).encode(), headers)
    request.method = method or request.get_method()
    context = ssl.create_default_context(cafile=account / "ca.crt")
    return json.load(urllib.request.urlopen(request, context=context))

def validate(self, request):
    super().validate(request)
    told = {k.rpartition("/")[2]: v for k, v in request.volume_context.items()}
    namespace = f"/api/v1/namespaces/{told['pod.namespace']}"
    pod = self.api(f"{namespace}/pods/{told['pod.name']}")
    node = self.api(f"/api/v1/nodes/{os.environ['NODE_NAME']}")
    greeting = self.api("/apis/example.test/v1/namespaces/shop/greetings/usual")
    assert pod["metadata"]["uid"] == told["pod.uid"]
    assert pod["spec"]["nodeName"] == node["metadata"]["name"]
    assert node["metadata"]["labels"]["rack"] == "r1"
    assert (greeting["spec"], greeting["status"]) == ({"text": "hello"}, {"ready": True})
    assert "password" in self.api(f"{namespace}/secrets/credentials")["data"]
    *_, volume = pod["spec"]["volumes"]
    if claim := volume.get("persistentVolumeClaim"):
        claim = self.api(f"{namespace}/persistentvolumeclaims/{claim['claimName']}")
        bound = self.api(f"/api/v1/persistentvolumes/{claim['spec']['volumeName']}")
        assert claim["status"]["phase"] == "Bound"
        assert bound["spec"]["csi"]["volumeHandle"] == request.volume_id
"""
UNTIDY = """
def start(self):
    super().start()
    maps = "/api/v1/namespaces/default/configmaps"
    self.api(maps, {"metadata": {"name": "lock", "finalizers": ["example.test/for-ever"]}})

def node_unpublish_volume(self, request):
    super().node_unpublish_volume(request)
    self.api("/apis/example.test/v1/namespaces/shop/greetings/usual", method="DELETE")
"""
COUNTING = """
from pathlib import Path

from mountgate.harness import scenario, variants


@scenario(profile="csi", level="core")
@variants(lifecycle=["inline"], round=["first", "second", "third"])
def test_server_is_noted(csi, lifecycle, round):
    '''Each start of a server makes a new certificate.'''
    csi.use(csi.volume()).set_up().tear_down()
    (authority,) = csi.node.files("/run/secrets/kubernetes.io/serviceaccount/ca.crt").values()
    Path(f"{round}.crt").write_bytes(authority)
"""


def check(mountgate, directory, plugin, volumes, *options):
    (directory / "volumes.yaml").write_text(volumes)
    return mountgate.check(
        "--csi-cmd", plugin, "--csi-volume", "volumes.yaml", "--csi-api-server", *options
    )


@pytest.mark.parametrize("caller", [(), ("--kubernetes", "1.34.3")], ids=["ours", "kubelet"])
def test_plugin_finds_the_users_objects_and_the_scenarios(mountgate, tmp_path, caller):
    selection = "comes-and-goes" if caller else "comes-and-goes or after-a-reboot or one-pod-go"

    run = check(
        *(mountgate, tmp_path, variant(tmp_path, IN_CLUSTER)),
        *(VOLUMES + RESOURCE + DEFINITION + NODE, "--timeout", 90, *caller),
        *("-k", selection),
    )

    assert run.status == 0, run.text
    assert len(run.ids("passed")) == (2 if caller else 6)


def test_one_server_serves_each_scenario_as_if_it_were_new(mountgate, tmp_path):
    (tmp_path / "test_own.py").write_text(COUNTING)

    run = check(
        *(mountgate, tmp_path, variant(tmp_path, IN_CLUSTER + UNTIDY)),
        *(VOLUMES + RESOURCE + DEFINITION + NODE, "--scenarios", ".", "-k", "is-noted", "-n", 0),
    )

    assert (run.status, len(run.ids("passed"))) == (0, 3), run.text
    certificates = [path.read_bytes() for path in tmp_path.glob("*.crt")]
    assert certificates == certificates[:1] * 3


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (RESOURCE, "volumes.yaml:38: The API server refuses this object: it has no kind Greeting"),
        (NODE.replace("r1", "'r 1'"), "volumes.yaml:38: The API server refuses this object: Node"),
        ("---\nkind: ConfigMap\n", "volumes.yaml:37: The API server needs this object's `apiV"),
    ],
    ids=["no-definition", "invalid", "incomplete"],
)
def test_object_that_cannot_be_created_is_wrong_usage(mountgate, tmp_path, more, cause):
    (tmp_path / "volumes.yaml").write_text(VOLUMES + more)

    run = mountgate(
        "check", "--csi-cmd", PLUGIN, "--csi-volume", "volumes.yaml", "--csi-api-server"
    )

    assert run.status == 2, run.text
    assert cause in run.stderr
