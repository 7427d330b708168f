"""The Kubernetes objects that a cluster has for a volume of a plugin."""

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
