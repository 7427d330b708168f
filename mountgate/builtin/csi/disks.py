"""A CSI node plugin for disks, with a filesystem or raw.

It keeps no records. It formats only a disk that it has read, and found to be all zeros.
"""

import contextlib
import os
from pathlib import Path

from mountgate.builtin.csi import formatting
from mountgate.builtin.csi.formatting import SCRATCH, UNFINISHED, run
from mountgate.builtin.csi.service import Service
from mountgate.csi import messages
from mountgate.csi.messages import Message, NodePublishVolume, NodeStageVolume, Refusal
from mountgate.node.kernel import mountinfo, mounts, syscalls

LINKS = "/dev/disk/by-volume"

_OWN_BIND = f"{SCRATCH}/read-only"
_FLAGS = {
    "noatime": syscalls.MS_NOATIME,
    "nodev": syscalls.MS_NODEV,
    "noexec": syscalls.MS_NOEXEC,
    "nosuid": syscalls.MS_NOSUID,
}


def in_sysfs(device: str) -> Path:
    number = os.stat(device).st_rdev
    return Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}")


class DiskPlugin(Service):
    def node_get_capabilities(self, request: messages.NodeGetCapabilities) -> Message:
        return messages.Capabilities.of(
            messages.STAGES,
            messages.GIVES_STATISTICS,
            messages.EXPANDS,
            messages.TELLS_WRITERS_APART,
            messages.APPLIES_MOUNT_GROUP,
        )

    def find(self, volume_id: str) -> str:
        if not os.path.exists(link := f"{LINKS}/{volume_id}"):
            raise Refusal("NOT_FOUND", f"there is no {link}")
        self.check_serial(link, volume_id)
        return os.path.realpath(link)

    def check_serial(self, link: str, volume_id: str) -> None:
        """A loop device has none."""
        if (file := in_sysfs(link) / "serial").exists() and (
            serial := file.read_text()
        ) != volume_id:
            raise Refusal("NOT_FOUND", f"{link} still leads to the disk of {serial}")

    def node_stage_volume(self, request: NodeStageVolume) -> None:
        if mount := request.volume_capability.mount:
            self.stage_filesystem(request, mount)

    def stage_filesystem(self, request: NodeStageVolume, mount: messages.MountVolume) -> None:
        if self.is_staged(path := request.staging_target_path):
            return
        device, fstype = self.find(request.volume_id), mount.fs_type or "ext4"
        if fstype not in ("ext4", "xfs"):
            raise Refusal("INVALID_ARGUMENT", f"{fstype} is not supported")
        if self.is_blank(device):
            self.format(device, fstype)
        else:
            self.check_type(device, fstype)
        self.mount(device, path, fstype, mount.mount_flags)

    def is_staged(self, path: str) -> bool:
        return self.is_mounted(path)

    def is_blank(self, device: str) -> bool:
        if not (start := formatting.start_of(device)):
            raise Refusal("INTERNAL", f"{device} has size 0")
        return start.startswith(UNFINISHED) or formatting.is_zeros(start)

    def format(self, device: str, fstype: str) -> None:
        formatting.format_whole(device, fstype)

    def check_type(self, device: str, fstype: str) -> None:
        if (found := formatting.probe(device).get("TYPE")) != fstype:
            raise Refusal("FAILED_PRECONDITION", f"{device} has {found or 'unknown data'} on it")

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        flags = sum(flag for name, flag in _FLAGS.items() if name in options)
        if self.is_write_protected(device):
            flags |= syscalls.MS_RDONLY
        own = [name for name in options if name not in _FLAGS] + self.own_options(fstype)
        syscalls.mount(device, path, fstype, flags, ",".join(own))

    def is_write_protected(self, device: str) -> bool:
        return (in_sysfs(device) / "ro").read_text().strip() == "1"

    def own_options(self, fstype: str) -> list[str]:
        return ["nouuid"] if fstype == "xfs" else []  # A clone has its source's UUID.

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        self.unmount(request.staging_target_path)
        self.unmount(_OWN_BIND)
        with contextlib.suppress(Refusal):  # The disk has been taken away.
            self.check_free(self.find(request.volume_id))

    def check_free(self, device: str) -> None:
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))

    def node_publish_volume(self, request: NodePublishVolume) -> None:
        target, mount = request.target_path, request.volume_capability.mount
        if mount is None:
            self.publish_raw(request)
        elif not self.is_mounted(target):
            self.check_staging(request)
            if mount.volume_mount_group and not request.readonly:
                self.grant(request.staging_target_path, int(mount.volume_mount_group))
            self.bind(self.source_of(request), target, request.readonly)
        elif mountinfo.read().holding(target).read_only != request.readonly:
            raise Refusal("ALREADY_EXISTS", "the target is published with another `readonly`")

    def publish_raw(self, request: NodePublishVolume) -> None:
        if not self.is_mounted(request.target_path):
            mounts.bind(self.find(request.volume_id), request.target_path)

    def check_staging(self, request: NodePublishVolume) -> None:
        if not (staged := mountinfo.read().stack(request.staging_target_path)):
            raise Refusal("FAILED_PRECONDITION", "the volume is not staged")
        if staged[-1].read_only and not request.readonly:
            raise Refusal("FAILED_PRECONDITION", "the disk is write-protected")

    def source_of(self, request: NodePublishVolume) -> str:
        return request.staging_target_path

    def grant(self, directory: str, group: int) -> None:
        os.chown(directory, -1, group)
        os.chmod(directory, 0o2775)

    def bind(self, source: str, target: str, read_only: bool) -> None:
        """Restrict a mount of our own and bind that, so that the node gets all or nothing."""
        if not read_only:
            mounts.bind(source, target)
            return
        self.unmount(_OWN_BIND)
        try:
            mounts.bind(source, _OWN_BIND)
            mounts.make_read_only(_OWN_BIND)
            mounts.bind(_OWN_BIND, target)
        finally:
            with contextlib.suppress(OSError):  # The next call will try again.
                self.unmount(_OWN_BIND)

    def node_unpublish_volume(self, request: messages.NodeUnpublishVolume) -> None:
        self.unmount(target := request.target_path)
        with contextlib.suppress(FileNotFoundError):
            (os.rmdir if os.path.isdir(target) else os.unlink)(target)

    def node_expand_volume(self, request: messages.NodeExpandVolume) -> None:
        device = self.find(request.volume_id)
        self.check_size(device, request.capacity_range.required_bytes)
        if not request.volume_capability.block:
            self.grow(device, request.staging_target_path)

    def check_size(self, device: str, required: int) -> None:
        if formatting.size_of(device) < required:
            raise Refusal("INTERNAL", f"{device} has not grown yet")

    def grow(self, device: str, path: str) -> None:
        if formatting.probe(device).get("TYPE") == "xfs":
            run("xfs_growfs", path)
        else:
            run("resize2fs", device)

    def node_get_volume_stats(self, request: messages.NodeGetVolumeStats) -> Message:
        if not self.is_mounted(request.volume_path):
            raise Refusal("NOT_FOUND", f"{request.volume_path} is not mounted")
        return messages.Statistics(self.usage(request.volume_path))

    def usage(self, path: str) -> list[messages.Usage]:
        if Path(path).is_block_device():
            return [messages.Usage(total=formatting.size_of(path), unit=messages.BYTES)]
        return self.filesystem_usage(path)

    def filesystem_usage(self, path: str) -> list[messages.Usage]:
        found = os.statvfs(path)
        blocks = found.f_bavail, found.f_blocks, found.f_blocks - found.f_bfree
        available, total, used = (count * found.f_frsize for count in blocks)
        inodes = found.f_ffree, found.f_files, found.f_files - found.f_ffree
        return [
            messages.Usage(available, total, used, messages.BYTES),
            messages.Usage(*inodes, messages.INODES),
        ]

    def unmount(self, path: str) -> None:
        while self.is_mounted(path):
            syscalls.umount(path)
