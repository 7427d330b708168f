"""The Kubernetes objects that make the real kubelet ask a plugin for a volume."""

from mountgate.csi.publication import Publication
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


def of_driver(use: Publication, *, is_attached: bool, is_republished: bool) -> list[Document]:
    settings = use.requests.pod
    spec = {
        "attachRequired": is_attached,
        "podInfoOnMount": settings.pod_info,
        "requiresRepublish": is_republished,
        "volumeLifecycleModes": ["Persistent", "Ephemeral"],
        "tokenRequests": [{"audience": audience} for audience in settings.token_audiences],
    }
    return [
        _object("CSIDriver", use.requests.source.driver, _STORAGE, spec=spec),
        _object("ServiceAccount", settings.service_account),
    ]


def _csi(use: Publication, **reference: str) -> Document:
    source = use.requests.source
    return {
        "driver": source.driver,
        "volumeAttributes": use.requests.stage().volume_context,
        **({"fsType": source.fs_type} if source.fs_type else {}),
        **{
            field: {"name": f"{use.volume.name}-{purpose}", **reference}
            for purpose, field in _SECRET_FIELDS.items()
            if purpose in source.secrets
        },
    }


def of_volume(use: Publication, namespace: str) -> list[Document]:
    """Return a volume's Secrets and, if it is persistent, the volume bound to a claim."""
    source, name = use.requests.source, use.volume.name
    found = [
        manifests.secret(f"{name}-{purpose}", {key: text.encode() for key, text in values.items()})
        for purpose, values in source.secrets.items()
    ]
    if not source.handle:
        return found
    size = {"storage": str(use.volume.disk.size if use.volume.disk else source.capacity)}
    modes: Document = {"accessModes": [source.access_mode]}
    modes["volumeMode"] = "Block" if source.is_raw else "Filesystem"
    volume = modes | {"capacity": size, "mountOptions": list(source.mount_flags)}
    csi = _csi(use, namespace=namespace) | {"volumeHandle": source.handle}
    claim = modes | {"resources": {"requests": size}, "volumeName": name}
    return [
        *found,
        _object("PersistentVolume", name, spec=volume | {"csi": csi}),
        _object("PersistentVolumeClaim", name, spec=claim),
    ]


def attachment(use: Publication) -> Document:
    driver, volume = use.requests.source.driver, {"persistentVolumeName": use.volume.name}
    return _object(
        "VolumeAttachment",
        use.requests.attachment_id,
        _STORAGE,
        spec={"attacher": driver, "nodeName": NODE, "source": volume},
        status={"attached": True, "attachmentMetadata": use.requests.stage().publish_context},
    )


def pod_volume(use: Publication) -> Document:
    name, read_only = use.volume.name, {"readOnly": use.read_only}
    if use.requests.source.handle:
        return {"name": name, "persistentVolumeClaim": {"claimName": name} | read_only}
    return {"name": name, "csi": _csi(use) | read_only}
