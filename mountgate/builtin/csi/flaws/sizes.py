"""Mistakes of a disk plugin in growing a volume, and in measuring it."""

import os

from mountgate.builtin.csi.disks import DiskPlugin
from mountgate.csi import messages


class SaysOkWithoutGrowing(DiskPlugin):
    """Says OK to NodeExpandVolume, and leaves the filesystem as it is."""

    def grow(self, device: str, path: str) -> None:
        pass


class GrowsBeforeTheDisk(DiskPlugin):
    """Grows a filesystem to the size that its disk has now, although more was asked for."""

    def check_size(self, device: str, required: int) -> None:
        pass


class GrowsRawVolumes(DiskPlugin):
    """Tries to grow a filesystem on a raw block volume, and fails for ever."""

    def node_expand_volume(self, request: messages.NodeExpandVolume) -> None:
        self.grow(self.find(request.volume_id), request.staging_target_path)


class MeasuresTheParent(DiskPlugin):
    """Gives the statistics of the directory that a volume is mounted in."""

    def usage(self, path: str) -> list[messages.Usage]:
        return self.filesystem_usage(os.path.dirname(path))


class SwapsUsedAndAvailable(DiskPlugin):
    """Gives a volume's used bytes and inodes as available, and the reverse."""

    def usage(self, path: str) -> list[messages.Usage]:
        right = super().usage(path)
        return [messages.Usage(each.used, each.total, each.available, each.unit) for each in right]


class MeasuresAnyPath(DiskPlugin):
    """Gives the node's own disk's statistics for a volume that is no longer mounted."""

    def node_get_volume_stats(self, request: messages.NodeGetVolumeStats) -> messages.Message:
        return messages.Statistics(self.usage(request.volume_path))
