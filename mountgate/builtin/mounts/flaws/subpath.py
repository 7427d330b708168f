"""Mistakes about subPath."""

import os
from pathlib import Path

from mountgate.builtin.mounts.mounter import Attachment, Bind, Mounter
from mountgate.builtin.payload import OperationError
from mountgate.kube.manifest.objects import MountSpec
from mountgate.node.kernel import mountinfo, mounts


class BindsSubpathInVolume(Mounter):
    """Binds a subPath from a timestamp directory that an update will delete (kubernetes#50345)."""

    def has_live_subpath(self) -> bool:
        return False

    def sub_source(self, attachment: Attachment) -> Path:
        return self.locate(attachment)


class ReusesSubpathBind(BindsSubpathInVolume):
    """Gives a restarted container the bind that it made for the first (kubernetes#68211)."""

    def sub_source(self, attachment: Attachment) -> Path:
        if not mountinfo.read().stack(attachment.slot):
            mounts.bind(self.locate(attachment), attachment.slot)
        return attachment.slot


class StacksSubpathBinds(BindsSubpathInVolume):
    """Binds again at every container start, on top of the last (kubernetes#106962)."""

    def sub_source(self, attachment: Attachment) -> Path:
        mounts.bind(self.locate(attachment), attachment.slot)
        return attachment.slot


class BlanksReplacedSubpath(StacksSubpathBinds):
    """Empties a container's subPath file when its value changes, and delivers no new value."""

    def refresh(self, pid: int, attachments: list[Attachment]) -> None:
        for attachment in attachments:
            bound = attachment.slot
            if bound.is_file() and bound.read_bytes() != self.locate(attachment).read_bytes():
                os.truncate(bound, 0)


class NeverRefreshesSubpath(Mounter):
    """Declares the feature `live-subpath`, but never updates a running container's subPath."""

    def has_live_subpath(self) -> bool:
        return True

    def refresh(self, pid: int, attachments: list[Attachment]) -> None:
        pass


class IgnoresSubpath(Mounter):
    """Mounts the whole volume, as podman 4.3 does."""

    def source(self, attachment: Attachment) -> Path:
        return attachment.volume.directory


class MountsParentOfFile(Mounter):
    """Delivers a file by mounting its directory, which hides the image's other files."""

    def attach(self, rootfs: Path, bind: Bind) -> Path:
        if bind.source.is_file():
            bind = bind._replace(source=bind.source.parent, target=os.path.dirname(bind.target))
        return super().attach(rootfs, bind)


class SharesSubpathSlot(Mounter):
    """Keeps one place for all the subPaths of a volume, so that they replace each other."""

    def slot(self, pod_directory: Path, container: str, mount: MountSpec, index: int) -> Path:
        return super().slot(pod_directory, container, mount, 0)


class FollowsSubpathLinks(Mounter):
    """Lets the kernel follow a subPath wherever it leads (CVE-2017-1002101)."""

    def locate(self, attachment: Attachment) -> Path:
        return attachment.volume.directory / attachment.sub_path


class RefusesSubpathLinks(Mounter):
    """Refuses every link in a subPath, even one that stays inside the volume."""

    def locate(self, attachment: Attachment) -> Path:
        if (attachment.volume.directory / attachment.sub_path).is_symlink():
            raise OperationError(f"subPath {attachment.sub_path} is a link")
        return super().locate(attachment)


class RefusesAbsentSubpath(Mounter):
    """Does not create a subPath that is not there yet."""

    def locate(self, attachment: Attachment) -> Path:
        (attachment.volume.directory / attachment.sub_path).lstat()
        return super().locate(attachment)


class AbsentSubpathTakesTheName(BindsSubpathInVolume):
    """Makes a directory for a missing subPath key, which blocks that key (kubernetes#54514)."""

    def mount_points(self, attachments: list[Attachment]) -> dict[str, dict[str, bool]]:
        points = super().mount_points(attachments)
        for each in attachments:
            path = each.volume.directory / each.sub_path
            if not each.is_whole and path.is_dir() and path == path.resolve():
                points.setdefault(each.mount.name, {})[each.sub_path] = True
        return points


class TripsOverRemovedKey(BindsSubpathInVolume):
    """Fails once to restart a container after the key that its subPath names is removed."""

    def sub_source(self, attachment: Attachment) -> Path:
        source = super().sub_source(attachment)
        mounts.make_mount_point(attachment.slot, directory=source.is_dir())
        if attachment.slot.is_dir() != source.is_dir():
            (os.rmdir if attachment.slot.is_dir() else os.unlink)(attachment.slot)
            raise OperationError(f"failed to prepare subPath {attachment.sub_path}")
        return source


class CreatesSubpathForRoot(Mounter):
    """Creates an absent subPath with mode 0755, whatever its volume has (kubernetes#41638)."""

    def create(self, sub_path: Path, volume: Path) -> None:
        sub_path.mkdir(parents=True)
        sub_path.chmod(0o755)
