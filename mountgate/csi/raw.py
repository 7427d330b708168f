"""A raw block volume in a pod: its target is the device itself."""

import posixpath

from mountgate.csi import pod_directories, signs
from mountgate.csi.cloud import contents, udev
from mountgate.csi.cloud.disk import Disk
from mountgate.csi.messages import Answer
from mountgate.csi.publication import Call, Publication
from mountgate.csi.requests import RawRequests
from mountgate.errors import Violation
from mountgate.node.disks.images import BLOCK
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, is_within


class RawPublication(Publication):
    """A plugin may bind the device on the target, or make a device file there."""

    requests: RawRequests

    @property
    def _disk(self) -> Disk:
        assert self.volume.disk
        return self.volume.disk

    def _prepare(self, call: Call) -> None:
        record = self.requests.volume_data(self.target)
        directory = self.staging if call == "stage" else posixpath.dirname(self.target)
        if call in ("stage", "publish"):
            self._call(pod_directories.prepare_raw, directory, self.requests.record, record)
        elif call == "unpublish":
            self._call(pod_directories.unmap_raw, self._real(self.requests.map), self.requests.link)

    def note(self, call: Call, answer: Answer) -> Answer:
        if call == "publish" and answer.ok and self._call(udev.device_at, self.target):
            paths = self.real_target, self._real(self.requests.map), self.requests.link
            self._call(pod_directories.map_raw, *paths)
        return super().note(call, answer)

    def _remove(self, path: str) -> None:
        if path == self.staging:
            self._call(pod_directories.remove_tree, path)

    def _forget_volume(self) -> None:
        record, paths = self.requests.record, (self.target, self.requests.map, self.requests.record)
        volume = posixpath.dirname(posixpath.dirname(record))
        self._call(pod_directories.remove_if_empty, record, *map(posixpath.dirname, paths), volume)

    def lose_mounts(self) -> None:
        super().lose_mounts()
        self.csi.unmount(self._real(self.requests.map))

    def assert_published(self) -> None:
        """Fail unless the target is this volume's disk."""
        if not (device := self._call(udev.device_at, self.target)):
            failure = Violation(
                "NodePublishVolume said OK for a raw volume, but the target is no block device.",
                files=[f"! {self.real_target}"],
            )
            raise self._shown(self._not_own_disk(), failure)
        self._assert_is_own_disk(device)

    def assert_same_mounts(self, before: list[Mount]) -> None:
        self.assert_at_most(max(1, len(before)))

    def takes_data(self) -> bool:
        self.assert_published()
        for offset in (0, self._disk.size - BLOCK):
            text = f"Written at {offset} by {self.requests.uid} to {self.volume.name}. "
            try:
                self._disk.write_block(offset, contents.block_of(text))
            except PermissionError:
                return False
        return True

    def _assert_removable(self, path: str, said: str, what: str) -> None:
        """Other volumes' paths lie beside this one, and the kubelet puts up with a plain file."""
        if left := [mount for mount in self._call(mountinfo.read) if is_within(mount.path, path)]:
            failure = Violation(
                f"{said}, but a mount is left on the {what}.", mounts=[f"+ {each}" for each in left]
            )
            raise self._shown(signs.mounted(left[0].path), failure)
        if what == "target" and self._call(udev.device_at, path):
            failure = Violation(
                f"{said}, but the target still leads to the disk. Once that is detached, it will "
                "lead to whichever disk is attached next.",
                files=[f"+ {path}"],
            )
            raise self._shown(signs.device_left(path), failure)
