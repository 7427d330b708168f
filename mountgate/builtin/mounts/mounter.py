"""Mount a pod's volumes in a container."""

import contextlib
import os
import posixpath
from pathlib import Path
from typing import NamedTuple

from mountgate.builtin.mounts.copies import Copies, swap
from mountgate.builtin.paths import directories_above, in_image, joined
from mountgate.builtin.payload import NodeVolume, OperationError
from mountgate.kube.manifest.objects import MountSpec
from mountgate.node.kernel import mountinfo, mounts, probes, syscalls
from mountgate.node.kernel.identity import resolve_in

_PROPAGATION = {"HostToContainer": syscalls.MS_SLAVE, "Bidirectional": syscalls.MS_SHARED}


class Attachment(NamedTuple):
    """One volumeMount of one container."""

    volume: NodeVolume
    mount: MountSpec
    target: str
    slot: Path
    """A place on the node for whatever this mount needs, if it has a subPath."""

    @property
    def sub_path(self) -> str:
        return posixpath.normpath(self.mount.sub_path or ".")

    @property
    def is_whole(self) -> bool:
        return self.sub_path == "."


class Bind(NamedTuple):
    source: Path
    target: str
    read_only: bool
    is_wholly_read_only: bool
    """The mounts that come with the source are to be read-only too."""
    propagation: int


class Mounter:
    def has_live_subpath(self) -> bool:
        return probes.mounts_beneath()

    def target(self, image: str, mount: MountSpec) -> str:
        """Mounts nest where they land, and an image's /var/run is often a link to /run."""
        return in_image(image, mount.mount_path)

    def slot(self, pod_directory: Path, container: str, mount: MountSpec, index: int) -> Path:
        return joined(pod_directory, "volume-subpaths", mount.name, container, str(index))

    def mount_points(self, attachments: list[Attachment]) -> dict[str, dict[str, bool]]:
        """For each volume, the paths in it that one container mounts on: True for a directory."""
        by_target = {attachment.target: attachment for attachment in attachments}
        points: dict[str, dict[str, bool]] = {}
        for inner in attachments:
            nearest = max(directories_above([inner.target]) & by_target.keys(), default="")
            # The subPath of an API volume is a copy, in which each start makes its own points.
            if (outer := by_target.get(nearest)) and (
                outer.is_whole or not outer.volume.spec.from_api
            ):
                rest = posixpath.relpath(inner.target, outer.target)
                path = posixpath.normpath(f"{outer.sub_path}/{rest}")
                points.setdefault(outer.mount.name, {})[path] = self.needs_directory(inner)
        return points

    def needs_directory(self, inner: Attachment) -> bool:
        return not inner.volume.is_file(inner.sub_path)

    def retype(self, point: Path, is_directory: bool) -> None:
        """Replace an empty mount point of the other type: an optional key has come or gone."""
        with contextlib.suppress(OSError):  # It is absent, or holds somebody's files.
            if point == point.resolve() and point.is_dir() != is_directory:
                if point.is_dir():
                    point.rmdir()
                elif not point.stat().st_size:
                    point.unlink()
                mounts.make_mount_point(point, directory=is_directory)

    def plan(self, attachments: list[Attachment]) -> list[Bind]:
        """Prepare a container's sources, on the node."""
        return [
            Bind(
                self.source(attachment),
                attachment.target,
                self.is_read_only(attachment),
                self.is_wholly_read_only(attachment.mount),
                self.propagation(attachment.mount),
            )
            for attachment in self.order(attachments)
        ]

    def order(self, attachments: list[Attachment]) -> list[Attachment]:
        return sorted(attachments, key=lambda attachment: attachment.target.count("/"))

    def is_read_only(self, attachment: Attachment) -> bool:
        return attachment.volume.spec.from_api or bool(attachment.mount.read_only)

    def is_wholly_read_only(self, mount: MountSpec) -> bool:
        return mount.recursive_read_only in ("Enabled", "IfPossible")

    def propagation(self, mount: MountSpec) -> int:
        return _PROPAGATION.get(mount.mount_propagation or "", syscalls.MS_PRIVATE)

    def source(self, attachment: Attachment) -> Path:
        return attachment.volume.directory if attachment.is_whole else self.sub_source(attachment)

    def sub_source(self, attachment: Attachment) -> Path:
        if (payload := attachment.volume.payload) is None:
            return self.locate(attachment)
        copies = Copies(attachment.slot)
        copy = copies.add(payload.only(attachment.sub_path))
        copies.keep_only(copy)
        mounts.make_mount_point(copy / attachment.sub_path, directory=True)
        return copy / attachment.sub_path

    def locate(self, attachment: Attachment) -> Path:
        """The subPath in the volume itself, created if it is absent."""
        volume = attachment.volume.directory.resolve()
        path = (volume / attachment.sub_path).resolve()
        if not path.is_relative_to(volume):
            raise OperationError(f"subPath {attachment.sub_path} leads out of its volume")
        if not path.exists():
            self.create(path, volume)
        return path

    def create(self, sub_path: Path, volume: Path) -> None:
        """With its mode from the start, so that a kill cannot leave it closed."""
        umask = os.umask(0)
        try:
            for path in reversed([sub_path, *sub_path.parents]):
                if not path.exists():
                    path.mkdir(volume.stat().st_mode)
        finally:
            os.umask(umask)

    def populate(self, rootfs: Path, binds: list[Bind]) -> None:
        """Mount, in the container's namespace. Read-only comes last: mount points need writes."""
        targets = [self.attach(rootfs, bind) for bind in binds]
        for bind, target in zip(binds, targets, strict=True):
            if bind.read_only:
                self.protect(target)

    def attach(self, rootfs: Path, bind: Bind) -> Path:
        target = Path(f"{rootfs}{resolve_in(str(rootfs), bind.target)}")
        self.bind(bind.source, target)
        if bind.propagation != syscalls.MS_SHARED:  # A bind of a shared mount is its peer.
            mounts.set_propagation(target, bind.propagation, recursive=True)
        for inner in mountinfo.read().beneath(target) if bind.is_wholly_read_only else ():
            mounts.make_read_only(inner.path)
        return target

    def bind(self, source: Path, target: Path) -> None:
        mounts.bind(source, target, recursive=True)

    def protect(self, target: Path) -> None:
        mounts.make_read_only(target)

    def refresh(self, pid: int, attachments: list[Attachment]) -> None:
        """Bring a running container's subPath mounts up to date, where that can be done."""
        for attachment in attachments:
            if attachment.is_whole or attachment.volume.payload is None:
                continue
            wanted = attachment.volume.payload.only(attachment.sub_path)
            copies = Copies(attachment.slot)
            if not wanted.files or not self.has_live_subpath() or copies.hold(wanted):
                continue
            was_file = (copies.newest / attachment.sub_path).is_file()
            has_children = any(
                other.target.startswith(f"{attachment.target}/") for other in attachments
            )
            if was_file == attachment.volume.is_file(attachment.sub_path) and not has_children:
                copy = copies.add(wanted)
                swap(pid, copy / attachment.sub_path, attachment.target)
                copies.keep_only(copy)
