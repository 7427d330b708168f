"""A CSI node plugin with inline and persistent volumes.

It keeps no records. Each volume is made whole in a scratch directory and then bound in one step, so
the mount table alone says what is done, and no kill can leave half a volume.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from mountgate.builtin.csi.service import FLAGS, ServiceWithController
from mountgate.csi import messages
from mountgate.csi.messages import Message, NodePublishVolume, Refusal
from mountgate.node.kernel import mountinfo, mounts, syscalls

DATA = Path("/var/lib/reference-csi")
SCRATCH = Path("/run/reference-csi")


class CsiPlugin(ServiceWithController):
    def node_get_capabilities(self, request: messages.NodeGetCapabilities) -> Message:
        return messages.Capabilities.of(
            messages.STAGES, messages.TELLS_WRITERS_APART, messages.APPLIES_MOUNT_GROUP
        )

    def create_volume(self, request: messages.CreateVolume) -> Message:
        self.data_directory(request.name).mkdir(parents=True, exist_ok=True)
        return messages.Created(messages.CreatedVolume(request.name, {"kind": "directory"}))

    def data_directory(self, volume_id: str) -> Path:
        return DATA / volume_id

    def node_stage_volume(self, request: messages.NodeStageVolume) -> None:
        self.check_capability(request.volume_capability)
        if request.volume_context.get("kind", "directory") != "directory":
            raise Refusal("INVALID_ARGUMENT", "that kind of volume is not supported")
        if not (data := self.data_directory(request.volume_id)).is_dir():
            raise Refusal("NOT_FOUND", f"there is no volume {request.volume_id}")
        if not self.is_mounted(request.staging_target_path):
            self.attach(data, request.staging_target_path)

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        self.detach(request.staging_target_path)

    def node_publish_volume(self, request: NodePublishVolume) -> None:
        if self.is_mounted(request.target_path):
            self.republish(request)
            return
        self.validate(request)
        with self.scratch() as scratch:
            self.provide(request, scratch)
            self.restrict(scratch, self.flags(request))
            self.attach(scratch, request.target_path)

    def republish(self, request: NodePublishVolume) -> None:
        if mountinfo.read().holding(request.target_path).read_only != request.readonly:
            raise Refusal("ALREADY_EXISTS", "the target is published with another `readonly`")

    def node_unpublish_volume(self, request: messages.NodeUnpublishVolume) -> None:
        self.detach(request.target_path)
        self.remove(request.target_path)

    def check_capability(self, capability: messages.VolumeCapability) -> None:
        mount = capability.mount
        if mount is None or mount.fs_type or {*mount.mount_flags} - FLAGS.keys():
            raise Refusal("INVALID_ARGUMENT", "that capability is not supported")

    def validate(self, request: NodePublishVolume) -> None:
        self.check_capability(request.volume_capability)
        if request.staging_target_path and not self.is_mounted(request.staging_target_path):
            raise Refusal("FAILED_PRECONDITION", "the volume is not staged")

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        os.makedirs(scratch := SCRATCH / os.urandom(4).hex())
        try:
            yield scratch
        finally:
            with contextlib.suppress(OSError):
                self.release(scratch)

    def release(self, scratch: Path) -> None:
        syscalls.umount(scratch, syscalls.MNT_DETACH)
        scratch.rmdir()

    def provide(self, request: NodePublishVolume, directory: Path) -> None:
        if request.staging_target_path:
            mounts.bind(request.staging_target_path, directory)
        else:
            syscalls.mount("tmpfs", directory, "tmpfs", options="mode=755")
            self.fill(request, directory)
        if (mount := request.volume_capability.mount) and mount.volume_mount_group:
            self.grant(directory, int(mount.volume_mount_group))

    def fill(self, request: NodePublishVolume, directory: Path) -> None:
        """Write a file for each attribute and each secret, and one with the pod's name."""
        pod = {"pod": request.volume_context.get("csi.storage.k8s.io/pod.name", "unknown")}
        given = request.volume_context | pod | request.secrets
        for name, text in ((name, text) for name, text in given.items() if "/" not in name):
            with open(os.open(directory / name, os.O_WRONLY | os.O_CREAT, 0o640), "w") as file:
                file.write(text)

    def grant(self, directory: Path, group: int) -> None:
        for path in (directory, *directory.iterdir()):
            os.chown(path, -1, group, follow_symlinks=False)
        directory.chmod(0o2775)

    def flags(self, request: NodePublishVolume) -> int:
        mount = request.volume_capability.mount
        flags = sum(flag for name, flag in FLAGS.items() if mount and name in mount.mount_flags)
        return flags | syscalls.MS_RDONLY if request.readonly else flags

    def restrict(self, path: Path, flags: int) -> None:
        """Before the bind, which takes the flags along. A remount would not reach the node."""
        if flags:
            locked = os.statvfs(path).f_flag & sum(FLAGS.values())
            syscalls.mount("", path, "", syscalls.MS_REMOUNT | syscalls.MS_BIND | flags | locked)

    def attach(self, source: Path, path: str) -> None:
        mounts.bind(source, path)

    def detach(self, path: str) -> None:
        while self.is_mounted(path):
            syscalls.umount(path)

    def remove(self, target: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(target)
