"""Mistakes in keeping the volumes of pods that exist."""

import contextlib
import os
import shutil
from collections.abc import Collection
from functools import cached_property, partial
from pathlib import Path

from mountgate.builtin.mounts.agent import Agent
from mountgate.builtin.mounts.mounter import Attachment
from mountgate.builtin.payload import Cluster, FileSet, NodeVolume
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.builtin.writer.reference import DATA
from mountgate.kube.manifest.objects import ContainerSpec, PodObject, VolumeSpec
from mountgate.node.kernel import syscalls


class CachesPayloadsOnDisk(Agent):
    """Keeps a copy of each volume's contents on the disk, to compare the next update with."""

    def write(self, volume: NodeVolume, payload: FileSet, mount_points: Collection[str]) -> None:
        copy = volume.directory.with_name(f"{volume.spec.name}.cache")
        copy.write_bytes(b"".join(file.data for file in payload.files.values()))
        super().write(volume, payload, mount_points)


class LogsInsideVolume(Agent):
    """Appends a line to a private file in the volume at every sync."""

    def write(self, volume: NodeVolume, payload: FileSet, mount_points: Collection[str]) -> None:
        log = volume.directory / "..log"
        earlier = log.read_bytes() if log.exists() else b""
        super().write(volume, payload, mount_points)
        log.write_bytes(earlier + b"synced\n")


class RecreatesVolumesAtStart(Agent):
    """Deletes every pod's directory when it starts, although containers still use the volumes."""

    def start(self) -> None:
        super().start()
        for uid in self.known_pods():
            self.remove_pod_directory(self.root / "pods" / uid)


class TearsDownOnFailure(Agent):
    """Unmounts and deletes a running pod's volume when an update fails (kubernetes#113242)."""

    def write(self, volume: NodeVolume, payload: FileSet, mount_points: Collection[str]) -> None:
        try:
            super().write(volume, payload, mount_points)
        except OSError:
            if os.path.ismount(volume.directory):
                syscalls.umount(volume.directory)
            shutil.rmtree(volume.directory)
            raise


class StartsOnStaleVolumes(Agent):
    """Does not refresh a volume while its pod waits for another, and starts containers on it."""

    @cached_property
    def waiting(self) -> dict[str, dict[str, FileSet]]:
        return {}

    def project(self, cluster: Cluster, pod: PodObject, volume: NodeVolume) -> FileSet:
        stale = self.waiting.get(pod.metadata.uid, {}).get(volume.spec.name)
        return super().project(cluster, pod, volume) if stale is None else stale

    def sync_volumes(
        self,
        cluster: Cluster,
        pod: PodObject,
        volumes: dict[str, NodeVolume],
        containers: list[list[Attachment]],
    ) -> bool:
        self.refresh = partial(super().sync_volumes, cluster, pod, volumes, containers)
        if not (is_ready := self.refresh()):
            self.waiting[pod.metadata.uid] = {
                name: each.payload for name, each in volumes.items() if each.payload is not None
            }
        return is_ready

    def sync_pod(self, cluster: Cluster, pod: PodObject) -> None:
        super().sync_pod(cluster, pod)
        uid = pod.metadata.uid
        if uid in self.waiting and any(self.runtime.pid(uid, c.name) for c in pod.spec.containers):
            del self.waiting[uid]
            self.refresh()


class NamesDirectoryAfterObject(Agent):
    """Gives two volumes of the same Secret or ConfigMap the same directory."""

    def volume_directory(self, pod: PodObject, volume: VolumeSpec) -> Path:
        directory = super().volume_directory(pod, volume)
        source = volume.projections[0].secret or volume.projections[0].config_map
        return directory.with_name(source.object_name) if source else directory


class SharesVolumesBetweenPods(Agent):
    """Keeps a volume with the first pod that used its name, and deletes it with that pod."""

    def volume_directory(self, pod: PodObject, volume: VolumeSpec) -> Path:
        own = super().volume_directory(pod, volume)
        return next(self.root.glob(f"pods/*/volumes/{own.parent.name}/{own.name}"), own)


class ClearsEmptyDirOnRestart(Agent):
    """Ties an emptyDir to the life of a container, not of its pod."""

    def start_container(
        self, pod: PodObject, container: ContainerSpec, attachments: list[Attachment]
    ) -> None:
        for attachment in attachments:
            if attachment.volume.spec.kind == "emptyDir":
                Cleaner().empty(attachment.volume.directory)
        super().start_container(pod, container, attachments)


class RefreshesOnePage(Agent):
    """Refreshes at most 32 volumes of a pod, and always the same ones."""

    def start(self) -> None:
        self.first: dict[Path, FileSet] = {}
        super().start()

    def project(self, cluster: Cluster, pod: PodObject, volume: NodeVolume) -> FileSet:
        payload = super().project(cluster, pod, volume)
        late = pod.spec.volumes.index(volume.spec) >= 32
        return self.first.setdefault(volume.directory, payload) if late else payload


class TakesMountedForFilled(Agent):
    """Starts on a volume that it finds mounted but empty (secrets-store-csi-driver#2025)."""

    def project(self, cluster: Cluster, pod: PodObject, volume: NodeVolume) -> FileSet:
        if os.path.ismount(volume.directory) and not (volume.directory / DATA).exists():
            return FileSet({})
        return super().project(cluster, pod, volume)


class KeepsPropagatedMounts(Agent):
    """Leaves on the node what each start mounts inside a Bidirectional volume (moby#48305)."""

    def propagating(
        self, pod: PodObject, container: ContainerSpec
    ) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()
