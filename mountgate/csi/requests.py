"""The paths and the requests that the kubelet makes of one volume in one pod. This is pure."""

import hashlib
import json
from dataclasses import dataclass

import msgspec

from mountgate.csi import messages
from mountgate.csi.cloud.pattern import Slot
from mountgate.csi.messages import Map
from mountgate.csi.source import RESERVED, CsiSource, PodSettings
from mountgate.kube.kubelet.settings import NODE

TOKEN = "stand-in-4-a-service-account-token"

_ACCESS_MODES = {
    "ReadWriteOnce": (1, 7),
    "ReadOnlyMany": (3, 3),
    "ReadWriteMany": (5, 5),
    "ReadWriteOncePod": (1, 6),
}
"""For a plugin without SINGLE_NODE_MULTI_WRITER, and for one with it."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def capability(
    source: CsiSource, offered: frozenset[int], fs_group: int | None = None
) -> messages.VolumeCapability:
    mode = messages.AccessMode(
        _ACCESS_MODES[source.access_mode][messages.TELLS_WRITERS_APART in offered]
    )
    if source.is_raw:
        return messages.VolumeCapability(access_mode=mode, block=messages.Message())
    has_group = fs_group is not None and messages.APPLIES_MOUNT_GROUP in offered
    group = str(fs_group) if has_group else ""
    mount = messages.MountVolume(source.fs_type, [*source.mount_flags], group)
    return messages.VolumeCapability(mount, mode)


@dataclass(frozen=True)
class Requests:
    root: str
    offered: frozenset[int]
    """The node's capabilities."""
    source: CsiSource
    name: str
    """Of the volume in the pod, and of the PersistentVolume."""
    pod: PodSettings
    uid: str
    publish_context: Map
    slot: Slot | None = None
    """Where the volume's disk is attached, which its contexts may mention."""

    def _filled(self, context: Map) -> Map:
        return self.slot.fill_each(context) if self.slot else context

    @property
    def volume_id(self) -> str:
        return self.source.handle or f"csi-{_digest(self.uid + self.name)}"

    @property
    def attachment_id(self) -> str:
        """The name of its VolumeAttachment."""
        return f"csi-{_digest(self.volume_id + self.source.driver + NODE)}"

    @property
    def pod_directory(self) -> str:
        return f"{self.root}/pods/{self.uid}"

    @property
    def target(self) -> str:
        return f"{self.pod_directory}/volumes/kubernetes.io~csi/{self.name}/mount"

    @property
    def place_to_stage(self) -> str:
        """The kubelet has this path for each persistent volume, even if the plugin never stages."""
        driver = f"{self.root}/plugins/kubernetes.io/csi/{self.source.driver}"
        return f"{driver}/{_digest(self.volume_id)}/globalmount"

    @property
    def staging(self) -> str:
        """Empty if there is no staging. An inline volume is never staged."""
        is_staged = self.source.lifecycle != "inline" and messages.STAGES in self.offered
        return self.place_to_stage if is_staged else ""

    def volume_data(self, path: str) -> bytes:
        """Return the vol_data.json that the kubelet keeps for the target or the staging path."""
        data = {"driverName": self.source.driver, "volumeHandle": self.volume_id}
        if path == self.target:
            data |= {"specVolID": self.name, "nodeName": NODE, "attachmentID": self.attachment_id}
            if not self.source.is_raw:
                data["volumeLifecycleMode"] = "Persistent" if self.source.handle else "Ephemeral"
        return f"{json.dumps(data, sort_keys=True, separators=(',', ':'))}\n".encode()

    def _pod_context(self) -> Map:
        context = {
            "pod.name": self.pod.pod_name,
            "pod.namespace": self.pod.namespace,
            "pod.uid": self.uid,
            "serviceAccount.name": self.pod.service_account,
            "ephemeral": json.dumps(self.source.lifecycle == "inline"),
        }
        return {RESERVED + key: text for key, text in context.items() if self.pod.pod_info}

    def _tokens(self) -> Map:
        if not self.pod.token_audiences or self.source.is_raw:
            return {}
        token = {"token": TOKEN, "expirationTimestamp": "2100-01-01T00:00:00Z"}
        tokens = dict.fromkeys(sorted(self.pod.token_audiences), token)
        return {f"{RESERVED}serviceAccount.tokens": json.dumps(tokens, separators=(",", ":"))}

    @property
    def group_to_apply(self) -> int | None:
        """The fsGroup that the kubelet itself gives the volume's files to, after a publish."""
        source, policy = self.source, self.pod.fs_group_policy
        is_for_one_node = source.access_mode in ("ReadWriteOnce", "ReadWriteOncePod")
        applies = policy == "File" or (policy != "None" and source.fs_type and is_for_one_node)
        is_left = messages.APPLIES_MOUNT_GROUP in self.offered or source.read_only or source.is_raw
        return self.pod.fs_group if applies and not is_left else None

    def stage(self) -> messages.NodeStageVolume:
        return messages.NodeStageVolume(
            self.volume_id,
            self._filled(self.publish_context),
            self.staging,
            capability(self.source, self.offered, self.pod.fs_group),
            self.source.secrets.get("node-stage", {}),
            self._filled(self.source.attributes),
        )

    def publish(self) -> messages.NodePublishVolume:
        secrets = {**self.source.secrets.get("node-publish", {})}
        context = self._filled(self.source.attributes) | self._pod_context()
        (secrets if self.pod.tokens_in_secrets else context).update(self._tokens())
        return messages.NodePublishVolume(
            self.volume_id,
            self._filled(self.publish_context),
            self.staging,
            self.target,
            capability(self.source, self.offered, self.pod.fs_group),
            self.source.read_only,
            secrets,
            context,
        )

    def unpublish(self) -> messages.NodeUnpublishVolume:
        return messages.NodeUnpublishVolume(self.volume_id, self.target)

    def unstage(self) -> messages.NodeUnstageVolume:
        return messages.NodeUnstageVolume(self.volume_id, self.staging)

    def expand(self, size: int) -> messages.NodeExpandVolume:
        return messages.NodeExpandVolume(
            self.volume_id,
            self.target,
            messages.CapacityRange(size),
            self.place_to_stage,
            capability(self.source, self.offered),
            self.source.secrets.get("node-expand", {}),
        )

    def statistics(self) -> messages.NodeGetVolumeStats:
        return messages.NodeGetVolumeStats(self.volume_id, self.target)


class RawRequests(Requests):
    """For a raw block volume, the kubelet has other paths."""

    @property
    def _devices(self) -> str:
        return f"{self.root}/plugins/kubernetes.io/csi/volumeDevices"

    @property
    def target(self) -> str:
        return f"{self._devices}/publish/{self.name}/{self.uid}"

    @property
    def place_to_stage(self) -> str:
        return f"{self._devices}/staging/{self.name}"

    @property
    def map(self) -> str:
        """Where the kubelet binds the target."""
        return f"{self._devices}/{self.name}/dev/{self.uid}"

    @property
    def link(self) -> str:
        """Where the kubelet links to the target, for the container runtime."""
        return f"{self.pod_directory}/volumeDevices/kubernetes.io~csi/{self.name}"

    @property
    def record(self) -> str:
        return f"{self._devices}/{self.name}/data/vol_data.json"

    def publish(self) -> messages.NodePublishVolume:
        """It has a staging path even for a plugin that does not stage."""
        return msgspec.structs.replace(super().publish(), staging_target_path=self.place_to_stage)

    def statistics(self) -> messages.NodeGetVolumeStats:
        return messages.NodeGetVolumeStats(self.volume_id, self.map)
