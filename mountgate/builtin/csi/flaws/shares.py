"""Mistakes of a CSI plugin that show when its file server fails."""

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mountgate.builtin.csi.shares import SharePlugin
from mountgate.csi import messages
from mountgate.csi.messages import Message, NodePublishVolume, NodeStageVolume, Refusal
from mountgate.node.kernel import mountinfo, syscalls

T = TypeVar("T")


class LeavesShareMounted(SharePlugin):
    """Says OK to unstaging a share, and keeps it mounted for the next pod."""

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        pass


class GivesUpOnDeadMounts(SharePlugin):
    """Fails to unmount a share on which stat fails."""

    def unmount(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.stat(path)
        super().unmount(path)


class TakesStaleForUnmounted(SharePlugin):
    """Takes a share that answers ESTALE for one that is no longer mounted."""

    def is_mounted(self, path: str) -> bool:
        try:
            os.stat(path)
        except OSError as error:
            if error.errno == errno.ESTALE:
                return False
        return super().is_mounted(path)


class LooksBeforeUnmounting(SharePlugin):
    """Calls stat on a share before unmounting it, and so waits for a hung server."""

    def unmount(self, path: str) -> None:
        os.path.exists(path)
        super().unmount(path)


class HidesFailedMounts(SharePlugin):
    """Ignores a failure to mount a share, and gives the pod the empty staging directory."""

    def mount_share(self, request: NodeStageVolume) -> None:
        with contextlib.suppress(Refusal):
            super().mount_share(request)

    def check_staging(self, request: NodePublishVolume) -> None:
        self.try_reading(request.staging_target_path)


def _has_pods(staging: str) -> bool:
    table = mountinfo.read()
    device = table.holding(staging).device
    return any(mount.device == device and "/pods/" in mount.path for mount in table)


class TrustsFreshStaging(SharePlugin):
    """Does not test a staged share before it gives it to its first pod."""

    def try_reading(self, path: str) -> None:
        if _has_pods(path):
            super().try_reading(path)


class TrustsUsedStaging(SharePlugin):
    """Takes a share that another pod has for a healthy one."""

    def try_reading(self, path: str) -> None:
        if not _has_pods(path):
            super().try_reading(path)


class ProbesByWriting(SharePlugin):
    """Tests a share by writing to it, and so does not test it for a read-only pod."""

    def check_staging(self, request: NodePublishVolume) -> None:
        if not request.readonly:
            (file := Path(request.staging_target_path, ".probe")).touch()
            file.unlink()


class DropsDeadTargets(SharePlugin):
    """On a republish, unmounts a share that has died, and says OK."""

    def republish(self, request: NodePublishVolume) -> None:
        try:
            self.try_reading(request.target_path)
        except OSError:
            self.unmount(request.target_path)


class ForgetsItsShares(SharePlugin):
    """Unstages only the shares that this very process has mounted."""

    def start(self) -> None:
        super().start()
        self._staged: set[str] = set()

    def mount_share(self, request: NodeStageVolume) -> None:
        super().mount_share(request)
        self._staged.add(request.volume_id)

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        if request.volume_id in self._staged:
            super().node_unstage_volume(request)


class MountsSharesOnce(SharePlugin):
    """Notes on a disk that a share is mounted, and believes that after a reboot."""

    def mount_share(self, request: NodeStageVolume) -> None:
        if not (note := Path("/var/lib", request.volume_id)).exists():
            super().mount_share(request)
            note.touch()

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        super().node_unstage_volume(request)
        Path("/var/lib", request.volume_id).unlink(missing_ok=True)


class EmptiesBusyShares(SharePlugin):
    """Removes a target recursively if it cannot unmount it, which deletes on the server."""

    def unmount(self, path: str) -> None:
        try:
            while self.is_mounted(path):
                syscalls.umount(path)
        except OSError:
            shutil.rmtree(path)


class NeverRetriesAServer(SharePlugin):
    """Refuses a share for ever once it has found it dead."""

    def start(self) -> None:
        super().start()
        self._dead: set[str] = set()

    def try_reading(self, path: str) -> None:
        if path in self._dead:
            raise Refusal("INTERNAL", "the server is known to be down")
        try:
            super().try_reading(path)
        except OSError:
            self._dead.add(path)
            raise


class RefusesUntilUnstaged(NeverRetriesAServer):
    """Refuses a share that it has found dead until it is unstaged, though the server is back."""

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        super().node_unstage_volume(request)
        self._dead.discard(request.staging_target_path)


class HasOneLock(SharePlugin):
    """Holds one lock for all shares while it mounts, so a hung server blocks every volume."""

    def lock_for(self, volume_id: str) -> contextlib.AbstractContextManager[object]:
        return super().lock_for("")


class CallsDeadMountsHealthy(SharePlugin):
    """Declares VOLUME_CONDITION, and reports a dead share as empty and normal."""

    def measure(self, path: str) -> messages.Statistics:
        with contextlib.suppress(OSError):
            return super().measure(path)
        return messages.Statistics([messages.Usage(unit=messages.BYTES)])


class RetriesStatisticsForEver(SharePlugin):
    """Does not answer NodeGetVolumeStats before a dead share can be measured again."""

    def measure(self, path: str) -> messages.Statistics:
        while True:
            with contextlib.suppress(OSError):
                return super().measure(path)
            time.sleep(0.1)


class MeasuresUnderLock(SharePlugin):
    """Holds a share's lock while NodeGetVolumeStats waits for a hung server, with no deadline."""

    def in_time(self, look: Callable[[], T]) -> T:
        return look()

    def node_get_volume_stats(self, request: messages.NodeGetVolumeStats) -> Message:
        with self.lock_for(request.volume_id):
            return super().node_get_volume_stats(request)


class LeavesPasswordFile(SharePlugin):
    """Gives mount a password that has a comma in a file in /tmp, which a kill leaves there."""

    def mount_share(self, request: NodeStageVolume) -> None:
        if "," not in (password := request.secrets.get("password", "")):
            super().mount_share(request)
            return
        (file := Path(f"/tmp/{os.urandom(4).hex()}.credentials")).write_text(f"password={password}")
        try:
            self.run_mount(request, [f"credentials={file}"], {})
        finally:
            file.unlink()
