"""--csi-api-server: a real API server, with the objects that a cluster would have."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from mountgate.csi import objects
from mountgate.csi.messages import Answer, NodeInfo
from mountgate.csi.requests import Requests
from mountgate.csi.source import VolumeFile
from mountgate.csi.subject import PluginSubject
from mountgate.csi.supply import Supply
from mountgate.errors import SetupError
from mountgate.kube.control_plane import objects as api
from mountgate.kube.control_plane.server import ControlPlane
from mountgate.kube.kubelet import settings
from mountgate.kube.kubelet.api import Refused
from mountgate.kube.manifest.located import Fields
from mountgate.kube.manifest.objects import Document
from mountgate.kube.manifest.workloads import POD_SPECS
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.sandbox.layout import PRIVATE
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool

_ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"
_KUBECONFIG = f"{PRIVATE}/kubeconfig"
_PATTERNS = ("Pod", "PersistentVolume", "PersistentVolumeClaim", "VolumeAttachment")
"""Each scenario has objects of its own that are made like these."""
_START_PATIENCE = 4
"""Times --timeout, since every worker's server starts at once."""


def _plain(document: Fields) -> Document:
    """As kubectl would send it. The file's Node is the one that there is."""
    if not all(isinstance(document.get(key), str) for key in ("apiVersion", "kind")):
        raise document.place.refusal("The API server needs this object's `apiVersion` and `kind`.")
    if not isinstance(document.section("metadata").get("name"), str):
        raise document.place.refusal("The API server needs this object's `metadata.name`.")
    plain: Document = json.loads(json.dumps(document))
    if plain["kind"] == "Node":
        plain["metadata"]["name"] = settings.NODE
    return plain


def _users_objects(file: VolumeFile) -> Iterator[tuple[Fields, Document]]:
    wanted = [each for each in file.documents if each.get("kind") not in _PATTERNS]
    for each in sorted(wanted, key=lambda each: each.get("kind") != "CustomResourceDefinition"):
        yield each, _plain(each)


def validate(file: VolumeFile) -> None:
    """Refuse what no server could take, before one is started."""
    for _ in _users_objects(file):
        pass


def _fill(file: VolumeFile, server: Sandbox, *, has_kubelet: bool = False) -> None:
    for fields, document in _users_objects(file):
        if has_kubelet and document["kind"] == "CSIDriver":  # It is made for the first pod.
            continue
        try:
            server.call(api.apply, document)
        except api.UnknownKind as refusal:
            if not has_kubelet:  # Its server has no workloads and no roles, to start sooner.
                raise fields.place.refusal(
                    f"The API server refuses this object: {refusal}. If it is a custom resource, "
                    "add its CustomResourceDefinition to this file."
                ) from None
        except Refused as refusal:
            raise fields.place.refusal(f"The API server refuses this object: {refusal}") from None


class ApiServer(Supply):
    option = "--csi-api-server"
    patience = 3.0
    """A plugin's cache learns of a new pod a moment after the server does."""

    def __init__(self, directory: Path, file: VolumeFile, pool: Pool, machine: Machine) -> None:
        self._file, self._resources = file, contextlib.ExitStack()
        self._has_kubelet = not isinstance(machine.subject, PluginSubject)
        self._made: set[tuple[str, str]] = set()
        """The kind and the name of each object of a volume. Most cannot be changed."""
        self._pods: dict[str, dict[str, Requests]] = {}
        """The volumes of each pod that exists, by its uid and then by their names."""
        if self._has_kubelet:
            self._server = machine.sandbox
            _fill(file, self._server, has_kubelet=True)
        else:
            sandboxes, blueprint = pool.sandboxes(machine.subject), machine.subject.blueprint
            seconds, fill = machine.timeout * _START_PATIENCE, partial(_fill, file)
            plane = pool.kept(ControlPlane, sandboxes, blueprint, directory, seconds, fill)
            self._server = plane.sandbox
            self._resources.enter_context(plane.lent_to(machine.sandbox))
            self._apply(objects.node(self._node, NodeInfo()))
        authority = self._server.call(Path.read_bytes, settings.CERTIFICATE)
        files = {
            f"{_ACCOUNT}/token": settings.TOKEN.encode(),
            f"{_ACCOUNT}/ca.crt": authority,
            f"{_ACCOUNT}/namespace": b"default",
            _KUBECONFIG: json.dumps(settings.kubeconfig(f"{_ACCOUNT}/ca.crt")).encode(),
        }
        machine.sandbox.call(apply, *(op.WriteFile(path, data) for path, data in files.items()))

    @property
    def _node(self) -> Document:
        return next((_plain(each) for each in self._file.documents if each["kind"] == "Node"), {})

    def _apply(self, *documents: Document) -> None:
        with _explained():
            self._server.call(api.apply, *documents)

    def variables(self) -> Mapping[str, str]:
        return {
            "KUBECONFIG": _KUBECONFIG,
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(settings.PORT),
            "NODE_NAME": settings.NODE,
        }

    def register(self, name: str, node: NodeInfo) -> None:
        if not self._has_kubelet:
            with contextlib.suppress(Refused):  # A scenario of its own judges that.
                registered = objects.node(self._node, node), objects.csi_node(name, node)
                self._server.call(api.apply, *registered)

    def before(self, call: str, requests: Requests) -> None:
        if call not in ("stage", "publish") or self._has_kubelet:
            return
        for document in objects.bound_volume(requests):
            if (key := (document["kind"], document["metadata"]["name"])) not in self._made:
                self._made.add(key)
                self._apply(document)
        if requests.name not in (volumes := self._pods.setdefault(requests.uid, {})):
            volumes[requests.name] = requests
            with _explained():
                self._server.call(api.create_pod, self._pod([*volumes.values()]))

    def after(self, call: str, requests: Requests, answer: Answer) -> None:
        """A pod's object goes when its last volume has."""
        volumes = self._pods.get(requests.uid, {})
        if call == "unpublish" and answer.ok and requests.name in volumes:
            del volumes[requests.name]
            if not volumes:
                with _explained():
                    self._server.call(api.delete_pod, self._pod([requests]))

    def _pod(self, volumes: list[Requests]) -> Document:
        template: Document = {}
        if workload := self._file.workload:
            template = json.loads(json.dumps(workload.section(*POD_SPECS[workload["kind"]][:-1])))
        return objects.pod(template, volumes)

    def close(self) -> None:
        self._resources.close()


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (Refused, OSError) as error:
        raise SetupError(f"The API server did not take a scenario's object: {error}") from None
