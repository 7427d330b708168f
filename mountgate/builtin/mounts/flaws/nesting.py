"""Mistakes in mounting one volume inside another."""

import posixpath
from pathlib import Path

from mountgate.builtin.mounts.mounter import Attachment, Bind, Mounter
from mountgate.kube.manifest.objects import MountSpec


class RuntimeMakesMountPoints(Mounter):
    """Leaves it to the container runtime to create mount points inside another volume."""

    def mount_points(self, attachments: list[Attachment]) -> dict[str, dict[str, bool]]:
        return {}


class ProtectsTooEarly(Mounter):
    """Makes a mount read-only before creating the mount points in it (kubernetes#121294)."""

    def populate(self, rootfs: Path, binds: list[Bind]) -> None:
        for bind in binds:
            super().populate(rootfs, [bind])


class CannotNestInReadOnly(RuntimeMakesMountPoints, ProtectsTooEarly):
    """Mounts read-only, and expects the runtime to make mount points there (kubernetes#60341)."""


class MountsInListedOrder(Mounter):
    """Does not sort, so a parent that is listed last covers its child."""

    def order(self, attachments: list[Attachment]) -> list[Attachment]:
        return attachments


class MountPointsAreDirectories(Mounter):
    """Makes a directory even where a file is to be mounted (kubernetes#61545)."""

    def needs_directory(self, inner: Attachment) -> bool:
        return True


class IgnoresImageLinks(Mounter):
    """Misses a mount that lies inside another by way of a link in the image (kubernetes#65835)."""

    def target(self, image: str, mount: MountSpec) -> str:
        return posixpath.normpath(posixpath.join("/", mount.mount_path.lstrip("/")))


class KeepsMountPointType(Mounter):
    """Keeps a directory as the mount point of an optional key that now exists, or the reverse."""

    def retype(self, point: Path, is_directory: bool) -> None:
        pass
