"""A layer of `CsiNode`: make a plugin's volumes, and give them to pods."""

import copy
import itertools
import signal
from dataclasses import replace
from typing import Any

from mountgate.csi import journal
from mountgate.csi.clean_publish import CleanPublish
from mountgate.csi.cloud import contents, pattern
from mountgate.csi.cloud.disk import Disk, Holdings
from mountgate.csi.node_with_plugin import NodeWithPlugin
from mountgate.csi.plugin import Plugin
from mountgate.csi.publication import Publication, users
from mountgate.csi.raw import RawPublication
from mountgate.csi.requests import RawRequests, Requests
from mountgate.csi.source import CsiSource
from mountgate.csi.volume import CsiVolume
from mountgate.node.disks.images import Image


class NodeWithVolumes(NodeWithPlugin):
    def __init__(self, plugin: Plugin, example: CleanPublish, on_kubelet: bool) -> None:
        super().__init__(plugin, example, on_kubelet)
        self.volumes: list[CsiVolume] = []
        self.publications: list[Publication] = []
        self._numbers = itertools.count(1)
        self._handles = pattern.handles(example.source.handle)

    def volume(self, name: str = "", **changes: Any) -> CsiVolume:
        """Return a new volume, or the static one, with these fields of its source changed."""
        source = replace(self.example.source, **changes)
        if source.disks:
            return self.volume_on_disk("blank", name, **changes)
        for same in (each for each in self.volumes if source.handle and each.source == source):
            return same
        volume = CsiVolume(source, name or f"volume-{len(self.volumes) + 1}")
        self.secrets.note(source)
        if source.lifecycle == "persistent":
            volume.provide(self.plugin, self._offered, number=len(self.volumes) + 1)
        self.volumes.append(volume)
        return volume

    def volume_on_disk(self, content: str, name: str = "", **changes: Any) -> CsiVolume:
        """Return a new volume whose disk holds `data`, or a [content](hazards.md#disks)."""
        source = replace(self.example.source, handle=next(self._handles), **changes)
        fstype = ("" if source.is_raw else source.fs_type or self.example.fstype) or "ext4"
        shape = (source.capacity, fstype, source.handle, source.is_raw)
        return self._with_disk(source, name, *self.sandbox.call(contents.make, content, *shape))

    def copy_of(self, volume: CsiVolume, node: "NodeWithVolumes | None" = None) -> CsiVolume:
        """Return a clone of a volume. One from another `node` is moved, and keeps its handle."""
        assert volume.disk
        volume.disk.assert_intact()  # That also writes out what the kernel has buffered.
        extents = (node or self).sandbox.call(volume.disk.image.extents)
        image = self.sandbox.call(Image.new, volume.disk.size, extents)
        source = volume.source if node else replace(volume.source, handle=next(self._handles))
        if not node:
            self.journal.note(journal.Cloned(source.handle, volume.source.handle))
        return self._with_disk(source, "", image, copy.deepcopy(volume.disk.holdings))

    def _with_disk(self, source: CsiSource, name: str, image: Image, held: Holdings) -> CsiVolume:
        assert source.disks
        disk = Disk(self.sandbox, source.disks, source.handle, image, held, self.disks)
        self.disks.append(disk)
        self.secrets.note(source)
        volume = CsiVolume(source, name or f"volume-{len(self.volumes) + 1}", disk=disk)
        volume.publish_context.update(source.disks.publish_context)
        volume.data.update(held.files)
        self.volumes.append(volume)
        return volume

    def use(
        self,
        volume: CsiVolume,
        *,
        read_only: bool = False,
        fs_group: int | None = None,
        pod_name: str = "",
        beside: Publication | None = None,
    ) -> Publication:
        """Give a volume to a new pod, or to the pod of another publication. No call is made yet."""
        if beside:
            pod, uid = beside.requests.pod, beside.requests.uid
        else:
            number, pod = next(self._numbers), self.plugin.volumes.settings
            numbered = f"{pod.pod_name}-{number}" if number > 1 else pod.pod_name
            pod = replace(pod, pod_name=pod_name or numbered)
            pod = pod if fs_group is None else replace(pod, fs_group=fs_group)
            uid = f"00000000-0000-4000-8000-{number:012}"
        source = replace(volume.source, read_only=read_only or volume.source.read_only)
        root, context = self.root.path, volume.publish_context
        requests, kind = (RawRequests, RawPublication) if source.is_raw else (Requests, Publication)
        made = requests(root, self._offered, source, volume.name, pod, uid, context)
        if not self.is_on_kubelet:
            self.plant(file := f"{made.pod_directory}/volumes/kubernetes.io~empty-dir/cache/file")
            self.bystanders.append((file,))
        self.publications.append(kind(self, volume, made, self.publications))
        return self.publications[-1]

    def users_of(self, volume: CsiVolume) -> list[Publication]:
        """Return the publications of a volume that the kubelet would still unpublish."""
        return users(volume, self.publications)

    def restart_plugin(self, *, kill: bool = True, keep_socket: bool = False) -> None:
        """Replace the plugin's container. Its old socket is removed, unless that is to stay."""
        self.plugin.stop(signal.SIGKILL if kill else signal.SIGTERM, keep_socket=keep_socket)
        self.plugin.start_again()

    def assert_secrets_are_kept(self) -> None:
        """Fail if a secret is or was on a disk, in the plugin's log or in an error message."""
        self.secrets.assert_kept()

    def assert_keeps_data(self, volume: CsiVolume) -> None:
        """Fail unless a pod still finds what others have written to a persistent volume."""
        if volume.disk:
            volume.disk.assert_intact()
        elif not volume.data:
            return
        elif mounted := [use for use in self.users_of(volume) if use.mounts()]:
            mounted[0].assert_published()
        elif not self.is_on_kubelet:
            if volume.source.access_mode == "ReadWriteOncePod":
                for use in self.users_of(volume):
                    use.tear_down()
            self.use(volume).set_up().tear_down()
