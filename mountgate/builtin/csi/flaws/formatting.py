"""Mistakes of a disk plugin in telling what is on a disk, and in formatting it."""

import glob
import os
import struct

from mountgate.builtin.csi import formatting
from mountgate.builtin.csi.disks import LINKS, DiskPlugin
from mountgate.csi.messages import NodeStageVolume, Refusal


class FormatsInPlace(DiskPlugin):
    """Runs mkfs on the disk itself, and after a kill refuses the half that it has made."""

    def format(self, device: str, fstype: str) -> None:
        formatting.run(f"mkfs.{fstype}", "-qf" if fstype == "xfs" else "-qF", device)


class TrustsBlkid(FormatsInPlace):
    """Formats a disk on which blkid finds nothing, as mount-utils does (kubernetes#142243)."""

    def is_blank(self, device: str) -> bool:
        return not formatting.probe(device)


class TakesUnreadableForBlank(FormatsInPlace):
    """Formats a disk that it could not read."""

    def is_blank(self, device: str) -> bool:
        try:
            return super().is_blank(device)
        except OSError:
            return True


class TakesEmptyForBlank(FormatsInPlace):
    """Formats a disk from which it has read only zeros, even if it has read no bytes at all."""

    def is_blank(self, device: str) -> bool:
        return formatting.is_zeros(formatting.start_of(device))


class TakesMissingForBlank(FormatsInPlace):
    """Formats a disk whose link was not there yet when it looked for a filesystem."""

    def find(self, volume_id: str) -> str:
        return f"{LINKS}/{volume_id}"

    def is_blank(self, device: str) -> bool:
        return not os.path.exists(device) or super().is_blank(device)


class TakesFailedBlkidForBlank(FormatsInPlace):
    """Formats a disk if blkid ends with any error, even if it was killed."""

    def is_blank(self, device: str) -> bool:
        try:
            formatting.probe(device)
        except Refusal:
            return True
        return super().is_blank(device)


class OverlooksPartitionTables(FormatsInPlace):
    """Formats a disk that has a partition table, since it has no filesystem of its own."""

    def is_blank(self, device: str) -> bool:
        return super().is_blank(device) or "PTTYPE" in formatting.probe(device)


class FormatsUnknownTypes(FormatsInPlace):
    """Formats a disk that has something other than ext4 or XFS."""

    def is_blank(self, device: str) -> bool:
        found = formatting.probe(device).get("TYPE", "ext4")
        return super().is_blank(device) or found not in ("ext4", "xfs")


class KnowsOnlyExt4(FormatsInPlace):
    """Looks only for ext4's magic number, and formats a disk that lacks it."""

    def is_blank(self, device: str) -> bool:
        return formatting.start_of(device)[1080:1082] != b"\x53\xef"


class FormatsOtherFilesystems(FormatsInPlace):
    """Formats a disk that has another filesystem than the volume's `fsType`."""

    def check_type(self, device: str, fstype: str) -> None:
        if formatting.probe(device).get("TYPE", fstype) != fstype:
            self.format(device, fstype)
        super().check_type(device, fstype)


class FormatsWhenSizeDiffers(FormatsInPlace):
    """Gives a disk a new filesystem if its ext4 is smaller than the disk."""

    def check_type(self, device: str, fstype: str) -> None:
        super().check_type(device, fstype)
        blocks, shift = struct.unpack_from("<4xI16xI", formatting.start_of(device), 1024)
        if fstype == "ext4" and blocks << 10 + shift < formatting.size_of(device):
            self.format(device, fstype)


class FormatsWhenMountFails(FormatsInPlace):
    """Takes any failure to mount a disk for a sign that it needs formatting."""

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        try:
            super().mount(device, path, fstype, options)
        except OSError:
            self.format(device, fstype)
            super().mount(device, path, fstype, options)


class FormatsWithDefaultType(DiskPlugin):
    """Puts ext4 on a blank disk, whatever `fsType` says."""

    def format(self, device: str, fstype: str) -> None:
        super().format(device, "ext4")


class FormatsPartOfTheDisk(DiskPlugin):
    """Makes a filesystem that fills only four fifths of a blank disk."""

    def format(self, device: str, fstype: str) -> None:
        kibibytes = formatting.size_of(device) * 4 // 5 >> 10
        formatting.run("mkfs.ext4", "-qF", device, f"{kibibytes}k")


class FormatsEveryBlankDisk(DiskPlugin):
    """Formats every blank disk that it finds, whichever volume it is asked for."""

    def mount(self, device: str, path: str, fstype: str, options: list[str]) -> None:
        for other in filter(self.is_blank, glob.glob("/dev/sd?")):
            self.format(other, fstype)
        super().mount(device, path, fstype, options)


class FormatsRawVolumes(FormatsInPlace):
    """Formats a raw block volume too, if blkid finds nothing on it and it is not blank."""

    def node_stage_volume(self, request: NodeStageVolume) -> None:
        device = self.find(request.volume_id)
        if not (self.is_blank(device) or formatting.probe(device)):
            self.format(device, "ext4")
        super().node_stage_volume(request)
