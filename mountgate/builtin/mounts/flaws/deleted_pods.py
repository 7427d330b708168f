"""Mistakes in cleaning up after a pod that is deleted or orphaned."""

import contextlib
import os
import shutil
from functools import cached_property
from pathlib import Path

from mountgate.builtin.mounts.agent import Agent
from mountgate.builtin.mounts.mounter import Attachment
from mountgate.builtin.paths import remove
from mountgate.builtin.payload import Cluster, OperationError
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.kube.manifest.objects import ContainerSpec, PodObject
from mountgate.node.kernel import mountinfo, syscalls


class ForgetsHostPathSubpaths(Agent):
    """Never unmounts the subPath of a hostPath that an orphaned pod has left."""

    @cached_property
    def synced(self) -> set[str]:
        return set()

    def sync_pod(self, cluster: Cluster, pod: PodObject) -> None:
        self.synced.add(pod.metadata.uid)
        super().sync_pod(cluster, pod)

    def start_container(
        self, pod: PodObject, container: ContainerSpec, attachments: list[Attachment]
    ) -> None:
        if any(each.volume.spec.host_path and not each.is_whole for each in attachments):
            (self.pod_directory(pod.metadata.uid) / "host-subpaths").mkdir(exist_ok=True)
        super().start_container(pod, container, attachments)

    def remove_pod_directory(self, directory: Path) -> None:
        if directory.name in self.synced or not (directory / "host-subpaths").exists():
            super().remove_pod_directory(directory)
        else:
            Cleaner().run(directory / "volumes")


class LeavesPodDirectory(Agent):
    """Unmounts a deleted pod's volumes, and removes nothing."""

    def remove_pod_directory(self, directory: Path) -> None:
        Cleaner().unmount_all(directory.resolve())


class LeavesSubpathMounts(Agent):
    """Unmounts a deleted pod's volumes, but not what it mounted for subPaths."""

    def remove_pod_directory(self, directory: Path) -> None:
        Cleaner().run(directory / "volumes")
        shutil.rmtree(directory)


class MissesMountsBehindLink(Agent):
    """Misses a deleted pod's mounts when the kubelet root is a link (kubernetes#68740)."""

    def remove_pod_directory(self, directory: Path) -> None:
        for mount in mountinfo.read().beneath(directory):
            syscalls.umount(mount.path)
        shutil.rmtree(directory)


class InsistsOnUnmounting(Agent):
    """Gives up on a pod when one of its volumes is not mounted any more (ceph-csi#1860)."""

    def remove_pod_directory(self, directory: Path) -> None:
        for volume in directory.glob("volumes/kubernetes.io~secret/*"):
            syscalls.umount(volume)
        super().remove_pod_directory(directory)


class ForgetsOrphans(Agent):
    """Removes only the pods that it has seen since it started (kubernetes#60987)."""

    def start(self) -> None:
        super().start()
        self.inherited = super().known_pods()

    def known_pods(self) -> set[str]:
        return super().known_pods() - self.inherited


class DeletesThroughBinds(Agent):
    """Finds mounts by st_dev, and deletes through a bind from the same disk (kubernetes#72257)."""

    def remove_pod_directory(self, directory: Path) -> None:
        for path in sorted(filter(os.path.ismount, directory.rglob("*")), reverse=True):
            syscalls.umount(path)
        shutil.rmtree(directory)


class StopsAtFirstOrphan(Agent):
    """Stops cleaning up at the first pod that it cannot remove (kubernetes#29078)."""

    def remove_pods(self, uids: list[str]) -> None:
        for uid in uids:
            super().remove_pods([uid])
            if self.errors:
                return


class PrunesInsideOrphans(Agent):
    """Removes a pod's empty directories first, inside its volumes too (kubernetes#133399)."""

    def remove_pod_directory(self, directory: Path) -> None:
        for parent, _, _ in os.walk(directory / "volumes", topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(parent)
        super().remove_pod_directory(directory)


class DeletesThroughEmptyDir(Agent):
    """Deletes an emptyDir without looking for mounts in it."""

    def remove_pod_directory(self, directory: Path) -> None:
        for volume in directory.glob("volumes/kubernetes.io~empty-dir/*"):
            shutil.rmtree(volume, ignore_errors=True)
        super().remove_pod_directory(directory)


class DeletesOrphansRegardless(Agent):
    """Deletes a pod's directory although one of its mounts has stayed."""

    def remove_pod_directory(self, directory: Path) -> None:
        Cleaner().unmount_all(directory.resolve())
        shutil.rmtree(directory, ignore_errors=True)


class EmptiesThroughLinks(Agent):
    """Deletes the files in a deleted pod's volumes before unmounting them, and follows links."""

    def remove_pod_directory(self, directory: Path) -> None:
        for entry in list(directory.glob("volumes/*/*/*")):
            remove(entry.resolve())
        super().remove_pod_directory(directory)


class SticksOnVolumeData(Agent):
    """Cannot remove an orphaned pod whose CSI volume has a vol_data.json (kubernetes#105536)."""

    def remove_pod_directory(self, directory: Path) -> None:
        for volume in directory.glob("volumes/kubernetes.io~csi/*"):
            if not mountinfo.read().beneath(directory.resolve()):
                for parent, _, _ in os.walk(volume, topdown=False):
                    os.rmdir(parent)
        super().remove_pod_directory(directory)


class GivesUpWhenStatFails(Agent):
    """Never removes an orphaned pod if `stat` fails on one of its mounts (kubernetes#139535)."""

    def remove_pod_directory(self, directory: Path) -> None:
        paths = [mount.path for mount in mountinfo.read().beneath(directory.resolve())]
        for path in paths:
            if not any(mountinfo.is_beneath(path, outer) for outer in paths):
                os.stat(path)
        super().remove_pod_directory(directory)


class FollowsDeviceLinks(Agent):
    """Truncates an orphaned pod's files, and so the raw block volume that one of them links to."""

    def remove_pod_directory(self, directory: Path) -> None:
        for link in directory.glob("volumeDevices/*/*"):
            link.write_bytes(b"")
        super().remove_pod_directory(directory)


class UnmountsOrphansOnce(Agent):
    """Unmounts each path of an orphaned pod once, and deletes through a second mount there."""

    def remove_pod_directory(self, directory: Path) -> None:
        paths = {mount.path for mount in mountinfo.read().beneath(directory.resolve())}
        if all(Cleaner().unmount(path) for path in sorted(paths, reverse=True)):
            shutil.rmtree(directory)


class DetachesOrphansWhileShared(Agent):
    """Unmounts inside an orphaned pod's shared bind mount, which also unmounts the original."""

    def remove_pod_directory(self, directory: Path) -> None:
        Cleaner().unmount_all(directory.resolve())
        super().remove_pod_directory(directory)


class GivesUpOnManyOrphans(Agent):
    """Removes no pod at all if there are more than a hundred to remove."""

    def remove_pods(self, uids: list[str]) -> None:
        if len(uids) <= 100:
            super().remove_pods(uids)


class RefusesEmptySource(Agent):
    """Cannot parse a mount table in which any row has an empty source, and so removes no pod."""

    def remove_pod_directory(self, directory: Path) -> None:
        if not all(mount.source for mount in mountinfo.read()):
            raise OperationError("a row of the mount table has too few fields")
        super().remove_pod_directory(directory)


class SplitsTableOnUnicodeSpace(Agent):
    """Cannot parse a mount table in which a path has a no-break space, and so removes no pod."""

    def remove_pod_directory(self, directory: Path) -> None:
        if any("\N{NO-BREAK SPACE}" in mount.path for mount in mountinfo.read()):
            raise OperationError("a row of the mount table has too many fields")
        super().remove_pod_directory(directory)


class LeavesNestedMounts(Agent):
    """Cannot remove an orphaned pod that has another mount inside or above its NFS volume."""

    def remove_pod_directory(self, directory: Path) -> None:
        plugin = directory.resolve() / "volumes/kubernetes.io~nfs"
        for mount in mountinfo.read().beneath(plugin.parent):
            if (path := Path(mount.path)).is_relative_to(plugin) and path.parent != plugin:
                raise OperationError(f"{path} is still mounted")
        super().remove_pod_directory(directory)
