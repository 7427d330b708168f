"""Do for persistent volumes what the controller manager and a CSI driver's sidecars would."""

from mountgate.kube.kubelet.api import Api, path_of
from mountgate.kube.kubelet.settings import NODE
from mountgate.kube.manifest.objects import Document

KINDS = ("PersistentVolume", "PersistentVolumeClaim", "VolumeAttachment")
"""The objects that `Controllers` looks after."""

_NODE = {"kind": "Node", "metadata": {"name": NODE}}


def _volume(name: str) -> Document:
    return {"kind": "PersistentVolume", "metadata": {"name": name}}


class Controllers:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._attached: dict[str, str] = {}
        """The kubelet's name for each attached volume, by the name of its VolumeAttachment."""
        self._growing: dict[str, str] = {}
        """What the kubelet last objected to a claim's growth, by the claim's path."""

    def apply(self, document: Document) -> None:
        """Create an object. If a volume or a claim is there already, only its size changes."""
        kind, is_new = document["kind"], not self._api.has(path_of(document))
        if is_new:
            self._api.create(document)
        if kind == "VolumeAttachment":
            self._attach(document)
        elif kind == "PersistentVolumeClaim":
            (self._bind if is_new else self._resize)(document)
        elif not is_new:
            self._api.patch(document, {"/spec/capacity": document["spec"]["capacity"]})

    def delete(self, document: Document) -> None:
        if document["kind"] == "VolumeAttachment":
            del self._attached[document["metadata"]["name"]]
            self._tell_node()
        self._growing.pop(path_of(document), None)
        self._api.call("DELETE", path_of(document))

    def _bind(self, claim: Document) -> None:
        status = {"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]}
        stored = self._api.patch(claim, {"/status": status}, "/status")["metadata"]
        reference = {key: stored[key] for key in ("namespace", "name", "uid")}
        self._api.patch(_volume(claim["spec"]["volumeName"]), {"/spec/claimRef": reference})

    def _resize(self, claim: Document) -> None:
        size = claim["spec"]["resources"]["requests"]
        self._api.patch(claim, {"/spec/resources/requests": size})
        pending = {
            "/status/allocatedResources": size,
            "/status/allocatedResourceStatuses": {"storage": "NodeResizePending"},
        }
        self._api.patch(claim, pending, "/status")
        self._growing[path_of(claim)] = ""

    def has_growth_settled(self) -> bool:
        """Tell whether the kubelet has finished with each claim that grows, or has failed to."""
        for path in [*self._growing]:
            claim = self._api.call("GET", path)
            conditions = claim["status"].get("conditions", ())
            errors = [each["message"] for each in conditions if each["type"] == "NodeResizeError"]
            self._growing[path] = "; ".join(errors)
            if claim["status"]["capacity"] == claim["spec"]["resources"]["requests"]:
                del self._growing[path]
        return all(self._growing.values())

    @property
    def errors(self) -> list[str]:
        return [*self._growing.values()]

    def _attach(self, attachment: Document) -> None:
        self._api.patch(attachment, {"/status": attachment["status"]}, "/status")
        volume = _volume(attachment["spec"]["source"]["persistentVolumeName"])
        csi = self._api.call("GET", path_of(volume))["spec"]["csi"]
        name = f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}"
        self._attached[attachment["metadata"]["name"]] = name
        self._tell_node()

    def _tell_node(self) -> None:
        attached = [{"name": name, "devicePath": ""} for name in self._attached.values()]
        self._api.patch(_NODE, {"/status/volumesAttached": attached}, "/status")
