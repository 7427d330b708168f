"""The Kubernetes objects that a cluster has for a volume of a plugin."""

from mountgate.csi.messages import NodeInfo
from mountgate.csi.requests import Requests
from mountgate.kube.kubelet.settings import NODE
from mountgate.kube.manifest.objects import Document
from mountgate.pods import manifests

_STORAGE = "storage.k8s.io/v1"
_SECRET_FIELDS = {
    "node-stage": "nodeStageSecretRef",
    "node-publish": "nodePublishSecretRef",
    "node-expand": "nodeExpandSecretRef",
}


def _object(kind: str, name: str, version: str = "v1", **rest: object) -> Document:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **rest}


def of_driver(requests: Requests, *, is_attached: bool, is_republished: bool) -> list[Document]:
    settings = requests.pod
    spec = {
        "attachRequired": is_attached,
        "podInfoOnMount": settings.pod_info,
        "requiresRepublish": is_republished or settings.republishes,
        "fsGroupPolicy": settings.fs_group_policy,
        "serviceAccountTokenInSecrets": settings.tokens_in_secrets or None,
        "volumeLifecycleModes": ["Persistent", "Ephemeral"],
        "tokenRequests": [{"audience": audience} for audience in settings.token_audiences],
    }
    return [
        _object("CSIDriver", requests.source.driver, _STORAGE, spec=spec),
        _object("ServiceAccount", settings.service_account),
    ]


def _csi(requests: Requests, **reference: str) -> Document:
    source = requests.source
    return {
        "driver": source.driver,
        "volumeAttributes": requests.stage().volume_context,
        **({"fsType": source.fs_type} if source.fs_type else {}),
        **{
            field: {"name": f"{requests.name}-{purpose}", **reference}
            for purpose, field in _SECRET_FIELDS.items()
            if purpose in source.secrets
        },
    }


def of_volume(requests: Requests, namespace: str, capacity: int) -> list[Document]:
    """Return a volume's Secrets and, if it is persistent, the volume bound to a claim."""
    source, name = requests.source, requests.name
    found = [
        manifests.secret(f"{name}-{purpose}", {key: text.encode() for key, text in values.items()})
        for purpose, values in source.secrets.items()
    ]
    if not source.handle:
        return found
    size = {"storage": str(capacity)}
    modes: Document = {"accessModes": [source.access_mode]}
    modes["volumeMode"] = "Block" if source.is_raw else "Filesystem"
    volume = modes | {"capacity": size, "mountOptions": list(source.mount_flags)}
    csi = _csi(requests, namespace=namespace) | {"volumeHandle": source.handle}
    csi["readOnly"] = source.is_attached_read_only
    claim = modes | {"resources": {"requests": size}, "volumeName": name}
    return [
        *found,
        _object("PersistentVolume", name, spec=volume | {"csi": csi}),
        _object("PersistentVolumeClaim", name, spec=claim),
    ]


def attachment(requests: Requests) -> Document:
    driver, volume = requests.source.driver, {"persistentVolumeName": requests.name}
    return _object(
        "VolumeAttachment",
        requests.attachment_id,
        _STORAGE,
        spec={"attacher": driver, "nodeName": NODE, "source": volume},
        status={"attached": True, "attachmentMetadata": requests.stage().publish_context},
    )


def pod_volume(requests: Requests) -> Document:
    name, read_only = requests.name, {"readOnly": requests.source.read_only}
    if requests.source.handle:
        return {"name": name, "persistentVolumeClaim": {"claimName": name} | read_only}
    return {"name": name, "csi": _csi(requests) | read_only}


def bound_volume(requests: Requests) -> list[Document]:
    """Return a volume's objects as the controllers leave them, for a server that has none."""
    namespace = requests.pod.namespace
    found = of_volume(requests, namespace, requests.source.capacity)
    found.append(_object("ServiceAccount", requests.pod.service_account))
    for document in found:
        if document["kind"] == "PersistentVolume":
            document["spec"]["claimRef"] = {"namespace": namespace, "name": requests.name}
        else:
            document["metadata"]["namespace"] = namespace
        if document["kind"].startswith("PersistentVolume"):
            document["status"] = {"phase": "Bound"}
    return (
        [*found, attachment(requests)] if requests.source.handle and requests.pod.attach else found
    )


def pod(template: Document, volumes: list[Requests]) -> Document:
    """Return a scheduled pod like the user's, with these volumes in place of its CSI ones."""
    settings, given = volumes[0].pod, template.get("metadata", {})
    spec = {"containers": [{"name": "main", "image": "app"}]} | template.get("spec", {})
    others = [
        each for each in spec.get("volumes", ()) if not {"csi", "persistentVolumeClaim"} & {*each}
    ]
    kept, own = {each["name"] for each in others}, [*map(pod_volume, volumes)]
    mounts = [{"name": each["name"], "mountPath": f"/data/{each['name']}"} for each in own]
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        container.pop("volumeDevices", None)
        theirs = [each for each in container.get("volumeMounts", ()) if each["name"] in kept]
        container["volumeMounts"] = [*theirs, *mounts]
    security = spec.get("securityContext", {}) | {"fsGroup": settings.fs_group}
    spec |= {"nodeName": NODE, "volumes": [*others, *own], "securityContext": security}
    spec["serviceAccountName"] = settings.service_account
    metadata = {"name": settings.pod_name, "namespace": settings.namespace, "uid": volumes[0].uid}
    metadata |= {key: given[key] for key in ("labels", "annotations") if key in given}
    return _object("Pod", "", metadata=metadata, spec=spec, status={"phase": "Pending"})


def node(given: Document, info: NodeInfo) -> Document:
    """Return the Node: the user's, if there is one, with the labels that the kubelet adds."""
    metadata = given.get("metadata", {})
    labels = {"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"} | info.segments
    metadata = metadata | {"name": NODE, "labels": labels | metadata.get("labels", {})}
    return given | _object("Node", NODE, metadata=metadata)


def csi_node(driver: str, info: NodeInfo) -> Document:
    entry = {"name": driver, "nodeID": info.node_id, "topologyKeys": sorted(info.segments)}
    return _object("CSINode", NODE, _STORAGE, spec={"drivers": [entry]})
