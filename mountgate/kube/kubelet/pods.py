"""A pod that the driver has been given."""

import copy
from dataclasses import dataclass, field

from mountgate.kube.kubelet import containerd
from mountgate.kube.kubelet.api import Api, path_of
from mountgate.kube.kubelet.barrier import Progress
from mountgate.kube.kubelet.settings import NODE
from mountgate.kube.manifest import objects
from mountgate.kube.manifest.objects import Document

_UNDER_WAY = ("ContainerCreating", "PodInitializing")
_BARRIER = "mountgate.test/sync"


@dataclass
class TrackedPod:
    document: Document
    uid: str = ""
    progress: Progress = field(init=False)
    refusals: dict[str, str] = field(default_factory=dict)
    """Why each container that is not running is not."""

    @property
    def spec(self) -> objects.PodSpec:
        pod = objects.parse(self.document)
        assert isinstance(pod, objects.PodObject)
        return pod.spec

    @property
    def is_blocked(self) -> bool:
        """Whether it has not started, for lack of a volume."""
        return bool(self.uid and self.progress.failures and not containerd.running(self.uid))

    def create(self, api: Api, republishes: bool) -> None:
        """`republishes` says that CSI volumes are refreshed too. A claim has its volume's name."""
        document = copy.deepcopy(self.document)
        # There is no scheduler and no pod network. As PID 1, sleep would ignore SIGTERM.
        document["spec"] |= {"nodeName": NODE, "hostNetwork": True, "hostPID": True}
        document["spec"] |= {"terminationGracePeriodSeconds": 1, "enableServiceLinks": False}
        for container in document["spec"]["containers"]:
            container["command"] = containerd.IDLE
        if any(each.service_account_token for v in self.spec.volumes for each in v.projections):
            account = {"name": "default", "namespace": document["metadata"]["namespace"]}
            api.put({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
            document["spec"]["serviceAccountName"] = account["name"]
        metadata = api.create(document)["metadata"]
        used = {mount.name for each in self.spec.all_containers for mount in each.volume_mounts}
        refreshed = [each.name for each in self.spec.volumes if each.from_api and each.name in used]
        refreshed += [
            volume["name"]
            for volume in document["spec"].get("volumes", ())
            if republishes and {"csi", "persistentVolumeClaim"} & volume.keys()
        ]
        self.uid = metadata["uid"]
        mounts_any = bool(used) or any("volumeDevices" in c for c in document["spec"]["containers"])
        self.progress = Progress(
            metadata["namespace"], metadata["name"], self.uid, refreshed, mounts_any=mounts_any
        )

    def touch(self, api: Api, serial: int) -> None:
        """Make the kubelet sync this pod. Edits go in the same patch, to make one UPDATE."""
        metadata = self.document["metadata"]
        annotations = metadata.get("annotations", {}) | {_BARRIER: str(serial)}
        fields = {
            "/metadata/labels": metadata.get("labels", {}),
            "/metadata/annotations": annotations,
        }
        api.patch(self.document, fields)

    def has_settled(self, api: Api) -> bool:
        """Whether each container either runs or is known not to."""
        waiting = {each.name for each in self.spec.containers} - containerd.running(self.uid).keys()
        self.refusals = {}
        if waiting and (failures := self.progress.failures):
            self.refusals = dict.fromkeys(waiting, "; ".join(failures.values()))
        elif waiting and self.progress.take_news_of_status():
            status = api.call("GET", path_of(self.document))["status"]
            if status["phase"] == "Failed":
                self.refusals = dict.fromkeys(waiting, status.get("message", "the pod has failed"))
            for each in status.get("initContainerStatuses", ()):
                if reason := _refusal(each):
                    self.refusals |= dict.fromkeys(waiting, f"init container: {reason}")
            for each in status.get("containerStatuses", ()):
                if each["name"] in waiting and (reason := _refusal(each)):
                    self.refusals[each["name"]] = reason
        return waiting <= self.refusals.keys()


def _refusal(status: Document) -> str | None:
    for state in (status["state"], status.get("lastState", {})):
        if (ended := state.get("terminated", {})).get("reason") == "StartError":
            return str(ended.get("message", "StartError"))
    waiting = status["state"].get("waiting", {})
    if waiting and waiting["reason"] not in _UNDER_WAY:
        return f"{waiting['reason']}: {waiting.get('message', '')}"
    return None
