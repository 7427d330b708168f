"""Mount a pod's volumes in a container."""

import posixpath
from pathlib import Path
from typing import NamedTuple

from mountgate.builtin.reference.copies import Copies, swap
from mountgate.builtin.reference.paths import in_image, joined
from mountgate.builtin.reference.payload import NodeVolume, Refusal
from mountgate.builtin.reference.writer import directories_above
from mountgate.kernel import mounts, probes
from mountgate.kernel.identity import resolve_in
from mountgate.manifest.objects import VolumeMount


class Attachment(NamedTuple):
    """One volumeMount of one container."""

    volume: NodeVolume
    mount: VolumeMount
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


class Mounter:
    def has_live_subpath(self) -> bool:
        return probes.mounts_beneath()

    def target(self, image: str, mount: VolumeMount) -> str:
        """Mounts nest where they land, and an image's /var/run is often a link to /run."""
        return in_image(image, mount.mount_path)

    def slot(self, pod_directory: Path, container: str, mount: VolumeMount, index: int) -> Path:
        return joined(pod_directory, "volume-subpaths", mount.name, container, str(index))

    def mount_points(self, attachments: list[Attachment]) -> dict[str, dict[str, bool]]:
        """For each volume, the paths in it that one container mounts on: True for a directory."""
        by_target = {attachment.target: attachment for attachment in attachments}
        points: dict[str, dict[str, bool]] = {}
        for inner in attachments:
            nearest = max(directories_above([inner.target]) & by_target.keys(), default="")
            if (outer := by_target.get(nearest)) and outer.is_whole:
                path = posixpath.relpath(inner.target, outer.target)
                points.setdefault(outer.mount.name, {})[path] = self.needs_directory(inner)
        return points

    def needs_directory(self, inner: Attachment) -> bool:
        return not inner.volume.is_file(inner.sub_path)

    def plan(self, attachments: list[Attachment]) -> list[Bind]:
        """Prepare a container's sources, on the node."""
        return [
            Bind(self.source(attachment), attachment.target, self.is_read_only(attachment))
            for attachment in self.order(attachments)
        ]

    def order(self, attachments: list[Attachment]) -> list[Attachment]:
        return sorted(attachments, key=lambda attachment: attachment.target.count("/"))

    def is_read_only(self, attachment: Attachment) -> bool:
        return attachment.volume.spec.from_api or bool(attachment.mount.read_only)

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
            raise Refusal(f"subPath {attachment.sub_path} leads out of its volume")
        if not path.exists():
            path.mkdir(parents=True)
            path.chmod(volume.stat().st_mode)
        return path

    def populate(self, rootfs: Path, binds: list[Bind]) -> None:
        """Mount, in the container's namespace. Read-only comes last: mount points need writes."""
        targets = [self.attach(rootfs, bind) for bind in binds]
        for bind, target in zip(binds, targets, strict=True):
            if bind.read_only:
                self.protect(target)

    def attach(self, rootfs: Path, bind: Bind) -> Path:
        target = Path(f"{rootfs}{resolve_in(str(rootfs), bind.target)}")
        mounts.bind(bind.source, target)
        return target

    def protect(self, target: Path) -> None:
        mounts.make_read_only(target)

    def refresh(self, pid: int, attachments: list[Attachment]) -> None:
        """Bring a running container's subPath mounts up to date, where that can be done."""
        for attachment in attachments:
            if attachment.is_whole or attachment.volume.payload is None:
                continue
            wanted, copies = (
                attachment.volume.payload.only(attachment.sub_path),
                Copies(attachment.slot),
            )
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
