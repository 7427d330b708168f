"""Mistakes of a disk plugin in finding, mounting and unmounting a disk."""

import contextlib
import glob
import os
import shutil
import stat
from pathlib import Path

from mountgate.builtin.csi import formatting
from mountgate.builtin.csi.disks import DiskPlugin
from mountgate.csi import messages
from mountgate.csi.messages import NodePublishVolume, NodeStageVolume, Refusal
from mountgate.node.kernel import mounts, syscalls

_RECORDS = Path("/var/lib/reference-disks")


def _record(name: str) -> Path:
    _RECORDS.mkdir(exist_ok=True)
    return _RECORDS / name.replace("/", "-")[-200:]


class RemembersMissingDisks(DiskPlugin):
    """Never looks again for a disk that it has once failed to find."""

    def find(self, volume_id: str) -> str:
        if volume_id not in vars(self):
            try:
                return super().find(volume_id)
            except Refusal as refusal:
                vars(self)[volume_id] = refusal
        raise vars(self)[volume_id]


class GuessesTheNewestDisk(DiskPlugin):
    """Takes the disk that was attached last if a volume's link is not there."""

    def find(self, volume_id: str) -> str:
        try:
            return super().find(volume_id)
        except Refusal:
            if disks := glob.glob("/dev/sd?"):
                return max(disks)
            raise


class TrustsTheLink(DiskPlugin):
    """Does not compare a disk's serial number with the volume that it is looking for."""

    def check_serial(self, link: str, volume_id: str) -> None:
        pass


class CachesDeviceNames(DiskPlugin):
    """Remembers each volume's device name, even after its disk was detached."""

    def find(self, volume_id: str) -> str:
        if volume_id not in vars(self):
            vars(self)[volume_id] = super().find(volume_id)
        return str(vars(self)[volume_id])


class MountsByUuid(DiskPlugin):
    """Mounts the first disk that has the filesystem's UUID, which a clone's source has too."""

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        uuid = formatting.probe(device).get("UUID")
        alike = (d for d in glob.glob("/dev/sd?") if formatting.probe(d).get("UUID") == uuid)
        super().mount(min(alike), path, fstype, options)


class MountsClonesAsTheyAre(DiskPlugin):
    """Mounts XFS without `nouuid`, so a clone cannot be mounted (azuredisk-csi-driver#954)."""

    def own_options(self, fstype: str) -> list[str]:
        return []


class SkipsTheJournal(DiskPlugin):
    """Mounts without replaying the journal, and so without what was written last."""

    def own_options(self, fstype: str) -> list[str]:
        return ["noload"] if fstype == "ext4" else super().own_options(fstype)


class SkipsJournalIfReadOnly(DiskPlugin):
    """Mounts a read-only disk without replaying its journal, and so shows old data."""

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        if self.is_write_protected(device):
            options = [*options, "noload" if fstype == "ext4" else "norecovery"]
        super().mount(device, path, fstype, options)


class MountsWithoutBarriers(DiskPlugin):
    """Mounts ext4 with `nobarrier`, so that a crash loses what pods have synced."""

    def own_options(self, fstype: str) -> list[str]:
        return ["nobarrier"] if fstype == "ext4" else super().own_options(fstype)


class EmptiesLostAndFound(DiskPlugin):
    """Deletes lost+found at each stage, with whatever fsck had saved there."""

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        super().mount(device, path, fstype, options)
        shutil.rmtree(f"{path}/lost+found", ignore_errors=True)


class OpensEveryFile(DiskPlugin):
    """Applies a mount group by making every file on the disk writable by all."""

    def grant(self, directory: str, group: int) -> None:
        formatting.run("chmod", "-R", "a+rwX", directory)


class KeepsDeviceOpen(DiskPlugin):
    """Never closes a disk that it has opened to look at."""

    def is_blank(self, device: str) -> bool:
        os.open(device, os.O_RDONLY)
        return super().is_blank(device)


class DropsMountOptions(DiskPlugin):
    """Mounts a disk without the volume's mountOptions."""

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        super().mount(device, path, fstype, [])


class MountsWhateverIsThere(DiskPlugin):
    """Mounts the filesystem that it finds, although another was asked for."""

    def check_type(self, device: str, fstype: str) -> None:
        pass

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        super().mount(device, path, formatting.probe(device).get("TYPE", fstype), options)


class LeavesDiskToRoot(DiskPlugin):
    """Declares VOLUME_MOUNT_GROUP, and leaves a disk's filesystem writable only by root."""

    def grant(self, directory: str, group: int) -> None:
        pass


class PublishesUnchecked(DiskPlugin):
    """Binds the staging path without asking whether a writable disk is mounted there."""

    def check_staging(self, request: NodePublishVolume) -> None:
        pass


class IgnoresMountFailure(PublishesUnchecked):
    """Says OK to a stage although the disk could not be mounted."""

    def check_type(self, device: str, fstype: str) -> None:
        pass

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        with contextlib.suppress(OSError):
            super().mount(device, path, fstype, options)


class NeverMountsTheDisk(PublishesUnchecked):
    """Gives pods a directory or a file of the node, and not the disk (ovirt-csi-driver#105)."""

    def node_stage_volume(self, request: NodeStageVolume) -> None:
        pass

    def publish_raw(self, request: NodePublishVolume) -> None:
        Path(request.target_path).touch()


class TrustsItsStagingRecord(DiskPlugin):
    """Believes that a disk is mounted if it has a record of that, even after a reboot."""

    def is_staged(self, path: str) -> bool:
        return _record(path).exists()

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        super().mount(device, path, fstype, options)
        _record(path).touch()

    def unmount(self, path: str) -> None:
        super().unmount(path)
        _record(path).unlink(missing_ok=True)


class KeepsLayoutOnNode(DiskPlugin):
    """Gives pods a directory on each disk that it formats, and notes that only on the node."""

    def stage_filesystem(self, request: NodeStageVolume, mount: messages.MountVolume) -> None:
        if self.is_blank(self.find(request.volume_id)):
            _record(request.volume_id).touch()
        super().stage_filesystem(request, mount)

    def source_of(self, request: NodePublishVolume) -> str:
        if not _record(request.volume_id).exists():
            return request.staging_target_path
        os.makedirs(directory := f"{request.staging_target_path}/pods", exist_ok=True)
        os.chmod(directory, 0o777)
        return directory


class NeedsDiskToUnstage(DiskPlugin):
    """Refuses to unstage a volume whose disk is gone."""

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        self.find(request.volume_id)
        super().node_unstage_volume(request)


class TrustsItsUnmount(DiskPlugin):
    """Says OK to an unstage while the disk is still mounted elsewhere (openebs/mayastor#1239)."""

    def check_free(self, device: str) -> None:
        pass


class DetachesDiskLazily(TrustsItsUnmount):
    """Unmounts a disk lazily, and so says OK while a process still writes to it."""

    def unmount(self, path: str) -> None:
        while self.is_mounted(path):
            syscalls.umount(path, syscalls.MNT_DETACH)


class StacksRawBinds(DiskPlugin):
    """Binds a raw volume's device again each time that it is published."""

    def publish_raw(self, request: NodePublishVolume) -> None:
        mounts.bind(self.find(request.volume_id), request.target_path)


class TrustsRawTargets(DiskPlugin):
    """Takes a raw volume for published if its target exists, even as an empty file."""

    def publish_raw(self, request: NodePublishVolume) -> None:
        if not os.path.exists(request.target_path):
            super().publish_raw(request)


class ProtectsTheWholeDisk(DiskPlugin):
    """Makes a raw volume's disk read-only for one read-only pod, and so for every pod."""

    def publish_raw(self, request: NodePublishVolume) -> None:
        super().publish_raw(request)
        if request.readonly:
            formatting.run("blockdev", "--setro", request.target_path)


class LeavesDeviceFiles(DiskPlugin):
    """Publishes a raw volume with mknod, and never removes that file."""

    def publish_raw(self, request: NodePublishVolume) -> None:
        device = os.stat(self.find(request.volume_id)).st_rdev
        with contextlib.suppress(FileExistsError):
            os.mknod(request.target_path, stat.S_IFBLK | 0o660, device)

    def node_unpublish_volume(self, request: messages.NodeUnpublishVolume) -> None:
        if os.path.isdir(request.target_path):
            super().node_unpublish_volume(request)


class ClearsRawTargets(DiskPlugin):
    """Overwrites the start of a raw volume's target before it unmounts it."""

    def unmount(self, path: str) -> None:
        if Path(path).is_block_device():
            Path(path).write_bytes(bytes(formatting.BLOCK))
        super().unmount(path)
