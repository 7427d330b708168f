"""Mistakes in what a CSI plugin does when nothing interrupts it."""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

from mountgate.builtin.csi.reference import DATA, CsiPlugin
from mountgate.csi import messages
from mountgate.csi.messages import NodePublishVolume, NodeUnpublishVolume, Refusal, Request
from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.sandbox.layout import CSI_SOCKET


def _targets() -> list[str]:
    return [mount.path for mount in mountinfo.read() if "/kubernetes.io~csi/" in mount.path]


class SaysOkWithoutMounting(CsiPlugin):
    """Creates a CSI target directory and answers OK, although nothing was mounted on it."""

    def attach(self, source: Path, path: str) -> None:
        if path.endswith("/globalmount"):
            super().attach(source, path)
        else:
            os.makedirs(path, exist_ok=True)


class KeepsTarget(CsiPlugin):
    """Unmounts a CSI target, and leaves its directory."""

    def remove(self, target: str) -> None:
        pass


class LeavesLockFile(CsiPlugin):
    """Puts a lock file beside a CSI target, which keeps the kubelet from removing the directory."""

    def node_publish_volume(self, request: NodePublishVolume) -> None:
        Path(f"{request.target_path}.lock").touch()
        super().node_publish_volume(request)


class StacksMounts(CsiPlugin):
    """Mounts again when a CSI volume is staged or published again."""

    def node_stage_volume(self, request: messages.NodeStageVolume) -> None:
        self.attach(self.data_directory(request.volume_id), request.staging_target_path)

    def republish(self, request: NodePublishVolume) -> None:
        self.attach(Path(request.target_path), request.target_path)


class RemountsOnRepublish(CsiPlugin):
    """Gives an inline CSI volume a new tmpfs at each publish, which cuts its container off."""

    def republish(self, request: NodePublishVolume) -> None:
        self.detach(request.target_path)
        self.node_publish_volume(request)


class PrunesOnRepublish(CsiPlugin):
    """Removes the directories that it has not made itself when a CSI volume is published again."""

    def republish(self, request: NodePublishVolume) -> None:
        for path in filter(Path.is_dir, Path(request.target_path).iterdir()):
            shutil.rmtree(path)


class DeletesDataOnUnstage(CsiPlugin):
    """Deletes a persistent volume's data in NodeUnstageVolume."""

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        super().node_unstage_volume(request)
        for path in self.data_directory(request.volume_id).iterdir():
            path.unlink()


class ProtectsStaging(CsiPlugin):
    """Makes the staged CSI volume read-only for one read-only pod, and so for every later pod."""

    def provide(self, request: NodePublishVolume, directory: Path) -> None:
        if request.readonly and request.staging_target_path:
            self.restrict(Path(request.staging_target_path), syscalls.MS_RDONLY)
        super().provide(request, directory)


class IsAlwaysReadOnly(CsiPlugin):
    """Mounts every CSI volume read-only."""

    def flags(self, request: NodePublishVolume) -> int:
        return super().flags(request) | syscalls.MS_RDONLY


class SkipsReadOnlyVolumes(CsiPlugin):
    """Leaves a read-only CSI volume empty."""

    def provide(self, request: NodePublishVolume, directory: Path) -> None:
        if request.readonly:
            syscalls.mount("tmpfs", directory, "tmpfs")
        else:
            super().provide(request, directory)


class UnpublishesEveryTarget(CsiPlugin):
    """Unmounts every CSI target that it finds, whichever it is asked for."""

    def node_unpublish_volume(self, request: NodeUnpublishVolume) -> None:
        for target in _targets():
            self.detach(target)
        super().node_unpublish_volume(request)


class CleansPodDirectory(CsiPlugin):
    """Removes a pod's other volumes with its CSI target."""

    def remove(self, target: str) -> None:
        shutil.rmtree(Path(target).parents[2], ignore_errors=True)


class SharesOneDirectory(CsiPlugin):
    """Cuts CSI volume ids short, so that two volumes are one directory."""

    def data_directory(self, volume_id: str) -> Path:
        return super().data_directory(volume_id[:12])


class RemembersMountsInMemory(CsiPlugin):
    """Knows which CSI targets are mounted from a set in memory, and not from the mount table."""

    def start(self) -> None:
        super().start()
        self._mounted: set[str] = set()

    def is_mounted(self, path: str) -> bool:
        return path in self._mounted

    def attach(self, source: Path, path: str) -> None:
        super().attach(source, path)
        self._mounted.add(path)

    def detach(self, path: str) -> None:
        if path in self._mounted:
            syscalls.umount(path)
            self._mounted.remove(path)


class UnmountsOnShutdown(CsiPlugin):
    """Unmounts its CSI volumes on SIGTERM, while pods still use them."""

    def start(self) -> None:
        def tidy(*_: object) -> None:
            for target in _targets():
                self.detach(target)
            os._exit(0)

        super().start()
        signal.signal(signal.SIGTERM, tidy)


class TripsOverOldSocket(CsiPlugin):
    """Cannot start while the CSI socket of an earlier run is there."""

    def start(self) -> None:
        if os.path.exists(CSI_SOCKET):
            print("bind: address already in use", file=sys.stderr, flush=True)
            os._exit(1)
        super().start()


class FailsWhenNotMounted(CsiPlugin):
    """Answers INTERNAL when a CSI target or staging path is already unmounted."""

    def detach(self, path: str) -> None:
        syscalls.umount(path)
        super().detach(path)


class ForgetsUnpublishedVolumes(CsiPlugin):
    """Answers NOT_FOUND to a second NodeUnpublishVolume (kubernetes#90752)."""

    def node_unpublish_volume(self, request: NodeUnpublishVolume) -> None:
        if not os.path.exists(request.target_path):
            raise Refusal("NOT_FOUND", f"there is no volume {request.volume_id}")
        super().node_unpublish_volume(request)


class TriesOneUnmount(CsiPlugin):
    """Unmounts a CSI path once, and says OK whatever is left."""

    def detach(self, path: str) -> None:
        with contextlib.suppress(OSError):
            syscalls.umount(path)

    def remove(self, target: str) -> None:
        with contextlib.suppress(OSError):
            super().remove(target)


class DeletesThroughTarget(TriesOneUnmount):
    """Removes a CSI target recursively, even if it is still mounted."""

    def remove(self, target: str) -> None:
        shutil.rmtree(target, ignore_errors=True)


class MissesEscapedTargets(CsiPlugin):
    """Looks for a CSI target in the mount table without undoing the table's escapes."""

    def is_mounted(self, path: str) -> bool:
        return f" {path} ".encode() in mountinfo.text_of("self")


class ValidatesAfterMounting(CsiPlugin):
    """Finds that a CSI request is bad once it has mounted, and leaves the mount."""

    def validate(self, request: NodePublishVolume) -> None:
        pass

    def node_publish_volume(self, request: NodePublishVolume) -> None:
        super().node_publish_volume(request)
        super().validate(request)


class ValidatesAfterStaging(CsiPlugin):
    """Finds that a stage request is bad once it has mounted (gcs-fuse-csi-driver#1576)."""

    def node_stage_volume(self, request: messages.NodeStageVolume) -> None:
        if not self.is_mounted(request.staging_target_path):
            self.attach(self.data_directory(request.volume_id), request.staging_target_path)
        super().node_stage_volume(request)


class BindsEmptyStaging(CsiPlugin):
    """Binds the staging path on a target without asking whether anything is mounted there."""

    def validate(self, request: NodePublishVolume) -> None:
        self.check_capability(request.volume_capability)


class IgnoresMountFlags(CsiPlugin):
    """Takes no notice of a CSI request's `readonly` or mount flags."""

    def restrict(self, path: Path, flags: int) -> None:
        pass

    def republish(self, request: NodePublishVolume) -> None:
        pass


class IgnoresMountGroup(CsiPlugin):
    """Declares VOLUME_MOUNT_GROUP, so that the kubelet leaves fsGroup to it, and does nothing."""

    def grant(self, directory: Path, group: int) -> None:
        pass


class GrantsOnlyTheDirectory(CsiPlugin):
    """Applies fsGroup to a CSI volume's directory, and to none of the files in it."""

    def grant(self, directory: Path, group: int) -> None:
        os.chown(directory, -1, group)
        for path in (directory, *directory.iterdir()):
            path.chmod(0o775)


class FollowsLinksWhenCleaning(CsiPlugin):
    """Empties a CSI target before it unmounts it, and follows the links that a pod has left."""

    def detach(self, path: str) -> None:
        for link in filter(Path.is_symlink, Path(path).glob("*")):
            for entry in link.glob("*"):
                entry.unlink()
        super().detach(path)


class ComparesSecrets(CsiPlugin):
    """Answers ALREADY_EXISTS when a CSI volume is published again with rotated secrets."""

    def node_publish_volume(self, request: NodePublishVolume) -> None:
        if vars(self).setdefault(request.target_path, request.secrets) != request.secrets:
            raise Refusal("ALREADY_EXISTS", "the target is published with other arguments")
        super().node_publish_volume(request)


class LogsWholeRequests(CsiPlugin):
    """Logs each CSI request with its secrets, as in CVE-2023-2878."""

    def log(self, request: Request) -> None:
        print(request, file=sys.stderr, flush=True)


class BuffersLoggedRequests(CsiPlugin):
    """Logs each CSI request with its secrets to a file, and never flushes that."""

    def start(self) -> None:
        super().start()
        self._file = Path("/tmp/plugin.log").open("a")  # noqa: SIM115

    def log(self, request: Request) -> None:
        print(request, file=self._file)


class PassesCredentialsInFile(CsiPlugin):
    """Writes a CSI volume's secrets to a file in /tmp, which is gone before the call returns."""

    def validate(self, request: NodePublishVolume) -> None:
        (file := Path("/tmp/credentials")).write_text(repr(request.secrets))
        file.unlink()


class SavesCredentials(CsiPlugin):
    """Keeps a CSI volume's secrets in a file on the disk until it is unpublished."""

    def validate(self, request: NodePublishVolume) -> None:
        DATA.mkdir(exist_ok=True)
        (DATA / "credentials").write_text(repr(request.secrets))

    def remove(self, target: str) -> None:
        (DATA / "credentials").unlink(missing_ok=True)
        super().remove(target)


class CachesFirstRequest(CsiPlugin):
    """Fills every inline CSI volume from the request for the first."""

    def fill(self, request: NodePublishVolume, directory: Path) -> None:
        super().fill(vars(self).setdefault("_first", request), directory)


class KeepsInlineData(CsiPlugin):
    """Keeps each inline CSI volume in a directory on the disk that nothing ever deletes."""

    def provide(self, request: NodePublishVolume, directory: Path) -> None:
        (data := self.data_directory(request.volume_id)).mkdir(parents=True, exist_ok=True)
        mounts.bind(data, directory)


class KeepsScratchMounted(CsiPlugin):
    """Leaves its temporary mount of each CSI volume behind, with the volume's contents."""

    def release(self, scratch: Path) -> None:
        pass
