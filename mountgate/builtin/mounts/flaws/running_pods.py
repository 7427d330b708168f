"""Mistakes in keeping the volumes of pods that exist."""

import contextlib
import os
import shutil
from collections.abc import Collection
from functools import cached_property, partial
from pathlib import Path

from mountgate.builtin.mounts.agent import Lifecycle
from mountgate.builtin.mounts.mounter import Attachment
from mountgate.builtin.payload import Cluster, NodeVolume, Payload
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.builtin.writer.reference import DATA
from mountgate.kube.manifest.objects import ContainerSpec, Pod, VolumeSpec
from mountgate.node.kernel import syscalls


class CachesPayloadsOnDisk(Lifecycle):
    """Keeps a copy of each volume's contents on the disk, to compare the next update with."""

    def write(self, volume: NodeVolume, payload: Payload, mount_points: Collection[str]) -> None:
        copy = volume.directory.with_name(f"{volume.spec.name}.cache")
        copy.write_bytes(b"".join(file.data for file in payload.files.values()))
        super().write(volume, payload, mount_points)


class LogsInsideVolume(Lifecycle):
    """Appends a line to a private file in the volume at every sync."""

    def write(self, volume: NodeVolume, payload: Payload, mount_points: Collection[str]) -> None:
        log = volume.directory / "..log"
        earlier = log.read_bytes() if log.exists() else b""
        super().write(volume, payload, mount_points)
        log.write_bytes(earlier + b"synced\n")


class RecreatesVolumesAtStart(Lifecycle):
    """Deletes every pod's directory when it starts, although containers still use the volumes."""

    def start(self) -> None:
        super().start()
        for uid in self.known_pods():
            self.remove_pod_directory(self.root / "pods" / uid)


class TearsDownOnFailure(Lifecycle):
    """Unmounts and deletes a running pod's volume when an update fails (kubernetes#113242)."""

    def write(self, volume: NodeVolume, payload: Payload, mount_points: Collection[str]) -> None:
        try:
            super().write(volume, payload, mount_points)
        except OSError:
            if os.path.ismount(volume.directory):
                syscalls.umount(volume.directory)
            shutil.rmtree(volume.directory)
            raise


class StartsOnStaleVolumes(Lifecycle):
    """Does not refresh a volume while its pod waits for another, and starts containers on it."""

    @cached_property
    def waiting(self) -> dict[str, dict[str, Payload]]:
        return {}

    def project(self, cluster: Cluster, pod: Pod, volume: NodeVolume) -> Payload:
        stale = self.waiting.get(pod.metadata.uid, {}).get(volume.spec.name)
        return super().project(cluster, pod, volume) if stale is None else stale

    def sync_volumes(
        self,
        cluster: Cluster,
        pod: Pod,
        volumes: dict[str, NodeVolume],
        containers: list[list[Attachment]],
    ) -> bool:
        self.refresh = partial(super().sync_volumes, cluster, pod, volumes, containers)
        if not (is_ready := self.refresh()):
            self.waiting[pod.metadata.uid] = {
                name: each.payload for name, each in volumes.items() if each.payload is not None
            }
        return is_ready

    def sync_pod(self, cluster: Cluster, pod: Pod) -> None:
        super().sync_pod(cluster, pod)
        uid = pod.metadata.uid
        if uid in self.waiting and any(self.runtime.pid(uid, c.name) for c in pod.spec.containers):
            del self.waiting[uid]
            self.refresh()


class NamesDirectoryAfterObject(Lifecycle):
    """Gives two volumes of the same Secret or ConfigMap the same directory."""

    def volume_directory(self, pod: Pod, volume: VolumeSpec) -> Path:
        directory = super().volume_directory(pod, volume)
        source = volume.projections[0].secret or volume.projections[0].config_map
        return directory.with_name(source.object_name) if source else directory


class SharesVolumesBetweenPods(Lifecycle):
    """Keeps a volume with the first pod that used its name, and deletes it with that pod."""

    def volume_directory(self, pod: Pod, volume: VolumeSpec) -> Path:
        own = super().volume_directory(pod, volume)
        return next(self.root.glob(f"pods/*/volumes/{own.parent.name}/{own.name}"), own)


class ClearsEmptyDirOnRestart(Lifecycle):
    """Ties an emptyDir to the life of a container, not of its pod."""

    def start_container(
        self, pod: Pod, container: ContainerSpec, attachments: list[Attachment]
    ) -> None:
        for attachment in attachments:
            if attachment.volume.spec.kind == "emptyDir":
                Cleaner().empty(attachment.volume.directory)
        super().start_container(pod, container, attachments)


class RefreshesOnePage(Lifecycle):
    """Refreshes at most 32 volumes of a pod, and always the same ones."""

    def start(self) -> None:
        self.first: dict[Path, Payload] = {}
        super().start()

    def project(self, cluster: Cluster, pod: Pod, volume: NodeVolume) -> Payload:
        payload = super().project(cluster, pod, volume)
        late = pod.spec.volumes.index(volume.spec) >= 32
        return self.first.setdefault(volume.directory, payload) if late else payload


class TakesMountedForFilled(Lifecycle):
    """Starts on a volume that it finds mounted but empty (secrets-store-csi-driver#2025)."""

    def project(self, cluster: Cluster, pod: Pod, volume: NodeVolume) -> Payload:
        if os.path.ismount(volume.directory) and not (volume.directory / DATA).exists():
            return Payload({})
        return super().project(cluster, pod, volume)


class KeepsPropagatedMounts(Lifecycle):
    """Leaves on the node what each start mounts inside a Bidirectional volume (moby#48305)."""

    def propagating(
        self, pod: Pod, container: ContainerSpec
    ) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()
