"""What must hold at a volume's target on the node, once the plugin has said OK."""

import contextlib
import os
import posixpath
from collections.abc import Iterator
from typing import Self

from mountgate.csi import journal, pod_directories, publications, signs
from mountgate.csi.cloud import udev
from mountgate.csi.cloud.disk import Disk
from mountgate.csi.data import VolumeData
from mountgate.csi.node_with_plugin import NodeWithPlugin
from mountgate.csi.publications import Contents, content_of
from mountgate.csi.requests import Requests
from mountgate.csi.sidecar import NotServed, Sidecars
from mountgate.csi.volume import CsiVolume
from mountgate.errors import DataLoss, DeadMount, HungMount, Violation
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, is_within
from mountgate.node.observe import files
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.secrets.needles import Needles

_LOG_BYTES = 80 << 20
"""However small an XFS is, its log takes 64 MiB."""


class Target:
    """One CSI volume in one pod, as the node shows it."""

    def __init__(self, csi: NodeWithPlugin, volume: CsiVolume, requests: Requests) -> None:
        self.csi = csi
        self.volume = volume
        self.requests = requests
        """Builds its calls: `stage()`, `publish()`, `unpublish()` and `unstage()`."""
        self.data = volume.data if requests.source.handle else VolumeData()
        self.is_wanted = True
        self._last_word = "The kubelet has deleted the pod"
        self._last_word_on_staging = "The kubelet has not staged the volume"
        self._was_mounted = False
        self._call = csi.sandbox.call

    def _shown(self, sign: signs.Sign, failure: Violation) -> Violation:
        return self.csi.journal.shown(sign, failure)

    def _not_own_disk(self) -> signs.Sign:
        source = self.requests.source
        return signs.other_disk(self.real_target, self.volume.source.handle, is_raw=source.is_raw)

    def _unwritable(self) -> signs.Sign:
        if self.requests.source.is_raw:
            return signs.disk_unwritable(self.volume.source.handle)
        return signs.unwritable(self.real_target)

    @property
    def target(self) -> str:
        """The target path, as the plugin is told it."""
        return self.requests.target

    @property
    def staging(self) -> str:
        """The staging path, as the plugin is told it. It is empty if there is no staging."""
        return self.requests.staging

    @property
    def real_target(self) -> str:
        """The target without links, as the node's mount table has it."""
        path = self._real(self.target)
        # Every look starts here. Before its sidecar, a target has no mount that could answer.
        if sidecars := self.csi.plugin.supply(Sidecars):
            try:
                sidecars.start_if_due(self.requests, path)
            except NotServed:
                # A scenario may have changed, say, the name of the socket that the sidecar knows.
                is_usual = self.requests.source.attributes == self.csi.example.source.attributes
                self.csi.require(is_usual, "a sidecar that copes with other volume attributes")
                raise
        return path

    @property
    def real_staging(self) -> str:
        """The staging path without links."""
        return self.staging and self._real(self.staging)

    def _real(self, path: str) -> str:
        return self.csi.root.real + path.removeprefix(self.requests.root)

    @property
    def read_only(self) -> bool:
        """Whether it asks for `readonly`."""
        return self.requests.source.read_only

    @property
    def _pod_number(self) -> str:
        """For the names of our own files. A pod's name could also be a value of a Secret."""
        return f"pod-{self.requests.uid[-12:].lstrip('0')}"

    def mounts(self) -> list[Mount]:
        """Return the node's mounts on the target, bottom first."""
        path = self.real_target  # A sidecar's start may bring the mount.
        return self._call(mountinfo.read).stack(path)

    def assert_mounted(self) -> Mount:
        """Return the topmost mount on the target, and fail if there is none."""
        if not (stack := self.mounts()):
            failure = Violation(
                "A volume that a pod still uses has lost its mount."
                if self._was_mounted
                else "NodePublishVolume said OK, but nothing is mounted on the target.",
                mounts=[f"- {self.real_target}"],
            )
            raise self._shown(signs.not_mounted(self.real_target), failure)
        self._was_mounted = True
        if self.volume.disk:
            # btrfs shows a device number of its own.
            top, is_anonymous = stack[-1], stack[-1].device.startswith("0:")
            device = self._call(udev.device_at, top.source) if is_anonymous else top.device
            self._assert_is_own_disk(device, top)
        return stack[-1]

    def assert_not_staged_on_another_disk(self) -> None:
        """Fail if another volume's disk is mounted on the staging path, where none need be."""
        for mount in self._call(mountinfo.read).stack(self.real_staging)[-1:]:
            if (other := self._disk_with(mount.device)) and other is not self.volume.disk:
                failure = Violation(
                    "NodeStageVolume said OK, but has mounted the disk of another volume, "
                    f"{other.handle}.",
                    mounts=[f"! {mount}"],
                )
                raise self._shown(signs.staged_from(self.real_staging, other.handle), failure)

    def _disk_with(self, device: str | None) -> Disk | None:
        return next((disk for disk in self.csi.disks if disk.is_device(device)), None)

    def _assert_is_own_disk(self, device: str | None, *mounts: Mount) -> None:
        if (other := self._disk_with(device)) is self.volume.disk:
            return
        what = "an old device of a disk" if device else "a directory of the node"
        failure = Violation(
            "NodePublishVolume said OK, but the target is not this volume's disk. It is "
            f"{f'the disk of another volume, {other.handle}' if other else what}.",
            mounts=[f"! {mount}" for mount in mounts],
        )
        raise self._shown(self._not_own_disk(), failure)

    def assert_published(self) -> None:
        """Fail unless the target is mounted, with the pods' data and a clean publish's files."""
        mount = self.assert_mounted()
        self.assert_holds(self._contents(self.names), mount)
        is_read_only = mount.read_only or "ro" in mount.super_options
        if is_read_only and self.csi.example.is_writable and not self.read_only:
            failure = Violation(
                "A volume that was published writable is read-only.", mounts=[f"! {mount}"]
            )
            raise self._shown(signs.unwritable(self.real_target), failure)

    def _contents(self, names: list[str]) -> Contents:
        with self._loss_before_death():
            return self._call(publications.contents, self.real_target, names)

    @contextlib.contextmanager
    def _loss_before_death(self) -> Iterator[None]:
        """A dead mount must not hide that the bytes behind it are gone."""
        try:
            yield
        except HungMount:
            raise
        except DeadMount as dead:
            if self.data and self.data.is_on_node:
                self.data.assert_somewhere(self.csi.node, [*self.data])
            dead.hides_data = bool(self.data) and not self.data.is_on_node
            self._shown(signs.unreadable(self.real_target), dead)
            raise

    def is_dead(self) -> bool:
        """Tell whether the target answers ENOTCONN, ESTALE or the like."""
        return not self._call(publications.is_alive, self.real_target)

    @property
    def names(self) -> list[str]:
        """The files that it should hold."""
        return [*self.data, *self.csi.example.files]

    def assert_holds(self, seen: Contents, mount: Mount, place: str = "the target") -> None:
        """Fail unless these files, which were seen on this mount, are all that it should hold."""
        self._assert_has_data(seen, mount, place)
        others = {name: content for name, content in seen.items() if name not in self.data}
        if difference := self.csi.example.difference(others):
            name, how = difference
            failure = Violation(
                f"The plugin said OK, but {name} {how} in {place}. "
                "An undisturbed publish had put that file there.",
                files=[f"- {name}"],
            )
            raise self._shown(signs.missing_or_empty(f"{self.real_target}/{name}"), failure)

    def _assert_has_data(self, seen: Contents, mount: Mount, place: str) -> None:
        if gone := [name for name, data in self.data.items() if seen.get(name) != content_of(data)]:
            is_lost = self.data.is_lost_from(mount, self.csi.node, gone)
            sign = signs.lacks_data(f"{self.real_target}/{gone[0]}", self.data[gone[0]])
            if self.data.is_on_node and not is_lost:
                try:
                    self.data.assert_somewhere(self.csi.node, gone)
                except DataLoss as loss:
                    self._shown(sign, loss)
                    raise
            failure = (DataLoss if is_lost else Violation)(
                f"{gone[0]}, which a pod has written to the volume, is gone from {place}.",
                files=[f"- {name}" for name in gone],
            )
            raise self._shown(sign, failure)

    def assert_data_stays(self) -> None:
        """Fail unless the target has all that pods have written to it."""
        self._assert_has_data(self._contents([*self.data]), self.assert_mounted(), "the target")

    def assert_at_most(self, height: int) -> None:
        """Fail if more than `height` mounts are stacked on the target."""
        if surplus := (now := self.mounts())[height:]:
            failure = Violation(
                f"The target has {len(now)} mounts, where one publish makes {height}.",
                mounts=[f"+ {mount}" for mount in surplus],
            )
            raise self._shown(signs.higher_than(self.real_target, height), failure)

    def assert_same_mounts(self, before: list[Mount]) -> None:
        """Fail if the target has more mounts than these, or shows another directory."""
        mount = self.assert_mounted()
        # The real kubelet republishes when it likes, so `before` may be more than one publish.
        if added := self.mounts()[len(before) :]:
            failure = Violation(
                "Publishing again has stacked another mount on the target.",
                mounts=[f"+ {each}" for each in added],
            )
            raise self._shown(signs.stacked(self.real_target), failure)
        if before and (mount.deleted or mount.origin != before[-1].origin):
            failure = Violation(
                "The target now shows a different directory than before, "
                "so a running container would be left with the old one.",
                mounts=[f"- {before[-1]}", f"+ {mount}"],
            )
            raise self._shown(signs.replaced(self.real_target), failure)

    def assert_unpublished(self) -> None:
        """Fail if anything keeps the kubelet from removing the target's directory."""
        self._assert_removable(self.real_target, self._last_word, "target")

    def assert_unstaged(self) -> None:
        """Fail if the kubelet could not remove the staging directory, or if the disk is in use."""
        self._assert_removable(self.real_staging, self._last_word_on_staging, "staging path")
        if self.volume.disk:
            self.volume.disk.assert_free(self._last_word_on_staging)

    def _assert_removable(self, path: str, said: str, what: str) -> None:
        parent = posixpath.dirname(path)
        if left := [m for m in self._call(mountinfo.read) if is_within(m.path, parent)]:
            failure = Violation(
                f"{said}, but a mount is left on the {what}.",
                mounts=dict.fromkeys(f"+ {mount}" for mount in left),
            )
            raise self._shown(signs.mounted(left[0].path), failure)
        own = {path, f"{parent}/{pod_directories.VOLUME_DATA}"}
        if entries := sorted(self._call(files.inventory, parent).keys() - own):
            failure = Violation(
                f"{said}, but files are left at the {what}, so the kubelet cannot remove it.",
                files=[f"+ {entry}" for entry in entries],
            )
            raise self._shown(signs.files_left(path), failure)

    def options(self) -> set[str]:
        """Return the options, such as `ro`, that it has for the node or for the plugin."""
        own = self._call(mountinfo.read, self.csi.plugin.pid)
        views = [self.assert_mounted(), *own.stack(self.target)[-1:]]
        return {option for view in views for option in (*view.options, *view.super_options)}

    def assert_has_size(self, size: int) -> None:
        """Fail unless its filesystem fills a disk of so many bytes, but for its own bookkeeping."""
        self.assert_mounted()
        found = self._call(os.statvfs, self.real_target)
        least = size - max(size // 10, min(size // 3, _LOG_BYTES))
        if (total := found.f_blocks * found.f_frsize) < least:
            failure = Violation(
                f"The plugin said OK to a volume of {size >> 20} MiB, but the pod's filesystem has "
                f"{total >> 20} MiB."
            )
            raise self._shown(signs.smaller_than(self.real_target, least), failure)

    def is_same_directory(self, other: "Target") -> bool:
        """Tell whether another target shows the very directory that this one does."""
        return self.assert_mounted().origin == other.assert_mounted().origin

    def files_holding(self, value: bytes) -> list[str]:
        """Return the files in the target that contain a value, or its base64."""
        if found := self._call(files.containing, self.real_target, Needles([value])):
            self.csi.journal.note(journal.Seen(signs.holds(self.real_target, value)))
        return found

    def link_to_canaries(self) -> None:
        """Leave links in the volume, as a pod can, to a file and a directory of another pod."""
        directory = f"{self.csi.root.path}/pods/linked-to/volumes/data"
        self.csi.plant(f"{directory}/file")
        link = f"{self.real_target}/link-of-{self._pod_number}"
        try:
            self._call(apply, op.MakeLink(f"{link}-to-directory", directory))
        except OSError:  # Many FUSE filesystems have none.
            self._call(publications.assert_alive, self.real_target)
            self.csi.require(False, "a volume that takes symbolic links")
        self._call(apply, op.MakeLink(f"{link}-to-file", f"{directory}/file"))

    def takes_data(self) -> bool:
        """Tell whether a file can be written to it, by writing one."""
        name = f"written-by-{self._pod_number}-to-{self.volume.name}-{len(self.data)}"
        data = f"the data of {self.requests.uid} {self.volume.name} {len(self.data)}.".encode()
        mount = self.assert_mounted()
        try:
            self.csi.node.write(f"{self.real_target}/{name}", data)
        except OSError:
            return False
        if self.volume.disk:
            self.volume.disk.note_file(name, data, mount.fstype)
            self.data[name] = data
        else:
            self.data.add(self.csi.node, name, data, mount)
        return True

    def lose_mounts(self) -> None:
        """Unmount its paths behind the plugin's back, as a reboot does."""
        if sidecars := self.csi.plugin.supply(Sidecars):
            sidecars.end(self.requests)
        for path in filter(None, (self.real_target, self.real_staging)):
            self.csi.unmount(path)

    def write_data(self) -> Self:
        """Write a file to it that must then stay, if the plugin's volumes take one."""
        if self.csi.example.is_writable and not self.read_only and not self.takes_data():
            with self._loss_before_death():
                self._call(publications.assert_alive, self.real_target)
            failure = Violation("The volume was published writable, but writing to it fails.")
            raise self._shown(self._unwritable(), failure)
        return self
