"""The node agent, which stands for the kubelet. All its state is on disk, to outlast a kill."""

import contextlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mountgate.builtin.mounts import propagated
from mountgate.builtin.mounts.backing import Backing
from mountgate.builtin.mounts.mounter import Attachment, Mounter
from mountgate.builtin.mounts.runtime import Runtime
from mountgate.builtin.paths import joined
from mountgate.builtin.payload import Cluster, FailedWrite, FileSet, NodeVolume, OperationError
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.builtin.writer.projector import Projector
from mountgate.builtin.writer.reference import Writer
from mountgate.kube.manifest.objects import ContainerSpec, PodObject, VolumeSpec
from mountgate.node.kernel import mounts, syscalls

_PLUGINS = {"configMap": "configmap", "downwardAPI": "downward-api", "emptyDir": "empty-dir"}
_PROPAGATED = "propagated"


@dataclass
class Agent:
    root: Path
    runtime: Runtime
    projector: Projector
    backing: Backing
    writer: Writer
    mounter: Mounter
    errors: list[str] = field(default_factory=list)

    def start(self) -> None:
        (self.root / "pods").mkdir(parents=True, exist_ok=True)

    def sync(self, cluster: Cluster) -> list[str]:
        """One whole cycle. Returns what went wrong; a failure in one place stops no other."""
        self.errors = []
        pods = {pod.metadata.uid: pod for pod in cluster.values() if isinstance(pod, PodObject)}
        self.remove_pods(sorted(self.known_pods() - pods.keys()))
        for pod in pods.values():
            with self.noting(f"pod {pod.metadata.name}"):
                self.sync_pod(cluster, pod)
        return self.errors

    @contextlib.contextmanager
    def noting(self, what: str, *only: type[Exception]) -> Iterator[None]:
        noted = only or (OSError, OperationError)
        try:
            yield
        except noted as error:
            self.errors.append(f"{what}: {error}")

    def known_pods(self) -> set[str]:
        return set(os.listdir(joined(self.root, "pods")))

    def pod_directory(self, uid: str) -> Path:
        return joined(self.root, "pods", uid)

    def remove_pods(self, uids: list[str]) -> None:
        for uid in uids:
            with self.noting(f"pod {uid}"):
                self.runtime.remove_pod(uid)
                self.remove_pod_directory(self.pod_directory(uid))

    def remove_pod_directory(self, directory: Path) -> None:
        for record in directory.glob(f"{_PROPAGATED}/*"):
            propagated.take_back(record)
        Cleaner().run(directory)
        directory.rmdir()

    def volume_directory(self, pod: PodObject, volume: VolumeSpec) -> Path:
        if volume.host_path:
            return Path(volume.host_path.path)
        plugin = f"kubernetes.io~{_PLUGINS.get(volume.kind, volume.kind)}"
        return joined(self.pod_directory(pod.metadata.uid), "volumes", plugin, volume.name)

    def sync_pod(self, cluster: Cluster, pod: PodObject) -> None:
        if not (directory := self.pod_directory(pod.metadata.uid)).is_dir():
            directory.mkdir(mode=0o750)
        used = {mount.name for each in pod.spec.all_containers for mount in each.volume_mounts}
        volumes = {
            spec.name: NodeVolume(spec, self.volume_directory(pod, spec))
            for spec in pod.spec.volumes
            if spec.name in used
        }
        attachments = {
            container.name: self.attachments(pod, container, volumes)
            for container in pod.spec.all_containers
        }
        ready = self.sync_volumes(cluster, pod, volumes, list(attachments.values()))
        for container in pod.spec.all_containers:
            if pid := self.runtime.pid(pod.metadata.uid, container.name):
                self.mounter.refresh(pid, attachments[container.name])
            elif ready and container in pod.spec.init_containers:
                if not self.runtime.has_completed(pod.metadata.uid, container.name):
                    self.launch(pod, container, attachments)
            elif ready:
                with self.noting(f"container {container.name}"):
                    self.launch(pod, container, attachments)

    def attachments(
        self, pod: PodObject, container: ContainerSpec, volumes: dict[str, NodeVolume]
    ) -> list[Attachment]:
        image, directory = self.runtime.image(container), self.pod_directory(pod.metadata.uid)
        return [
            Attachment(
                volumes[mount.name],
                self.projector.expanded(pod, container, mount),
                self.mounter.target(image, mount),
                self.mounter.slot(directory, container.name, mount, index),
            )
            for index, mount in enumerate(container.volume_mounts)
        ]

    def sync_volumes(
        self,
        cluster: Cluster,
        pod: PodObject,
        volumes: dict[str, NodeVolume],
        containers: list[list[Attachment]],
    ) -> bool:
        """Fill every volume that can be filled, and say whether containers may start."""
        backed, filled = [], []
        for name, volume in volumes.items():
            with self.noting(f"volume {name}"):
                if volume.spec.from_api:
                    volume.payload = self.project(cluster, pod, volume)
                self.backing.back(volume, pod.spec.security_context.fs_group)
                backed.append(volume)
        # Whether a mount point is a file or a directory depends on another volume's payload.
        points: dict[str, dict[str, bool]] = {name: {} for name in volumes}
        for attachments in containers:
            for name, nested in self.mounter.mount_points(attachments).items():
                points[name] |= nested
        for volume in backed:
            with self.noting(f"volume {volume.spec.name}"):
                self.fill(volume, points[volume.spec.name])
                filled.append(volume)
        return len(filled) == len(volumes)

    def fill(self, volume: NodeVolume, mount_points: dict[str, bool]) -> None:
        if volume.payload is not None:
            # Before the write, or a key of the same name would lead the mount into a generation.
            for path, is_directory in sorted(mount_points.items()):
                mounts.make_mount_point(volume.directory / path, directory=is_directory)
            with self.noting(f"volume {volume.spec.name}", FailedWrite):
                self.write(volume, volume.payload, mount_points)

    def project(self, cluster: Cluster, pod: PodObject, volume: NodeVolume) -> FileSet:
        return self.projector.project(cluster, pod, volume.spec)

    def write(self, volume: NodeVolume, payload: FileSet, mount_points: Collection[str]) -> None:
        self.writer.write(volume.directory, payload, mount_points)

    def launch(
        self, pod: PodObject, container: ContainerSpec, attachments: dict[str, list[Attachment]]
    ) -> None:
        """Start a container, on mount points of the types that its volumes now need."""
        own = attachments[container.name]
        others = [
            self.mounter.mount_points(each)
            for name, each in attachments.items()
            if self.runtime.pid(pod.metadata.uid, name)
        ]
        volumes = {attachment.mount.name: attachment.volume for attachment in own}
        for name, points in self.mounter.mount_points(own).items():
            for path, is_directory in points.items():
                is_in_use = any(path in each.get(name, ()) for each in others)
                if not is_in_use and not volumes[name].spec.host_path:
                    self.mounter.retype(volumes[name].directory.resolve() / path, is_directory)
        self.start_container(pod, container, own)

    def start_container(
        self, pod: PodObject, container: ContainerSpec, attachments: list[Attachment]
    ) -> None:
        binds = self.mounter.plan(attachments)
        shares = any(bind.propagation == syscalls.MS_SHARED for bind in binds)
        is_init = container in pod.spec.init_containers
        run = self.runtime.complete if is_init else self.runtime.start
        with self.propagating(pod, container) if shares else contextlib.nullcontext():
            run(pod, container, lambda rootfs: self.mounter.populate(rootfs, binds), shares)

    def propagating(
        self, pod: PodObject, container: ContainerSpec
    ) -> contextlib.AbstractContextManager[None]:
        record = self.pod_directory(pod.metadata.uid) / _PROPAGATED / container.name
        propagated.take_back(record)
        return propagated.noted(record)
