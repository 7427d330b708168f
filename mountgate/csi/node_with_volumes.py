"""A layer of `CsiNode`: make a plugin's volumes, and give them to pods."""

import itertools
import signal
from dataclasses import replace
from typing import Any

from mountgate.csi.clean_publish import CleanPublish
from mountgate.csi.node_with_plugin import NodeWithPlugin
from mountgate.csi.plugin import Plugin
from mountgate.csi.publication import Publication, users
from mountgate.csi.requests import Requests
from mountgate.csi.volume import CsiVolume


class NodeWithVolumes(NodeWithPlugin):
    def __init__(self, plugin: Plugin, example: CleanPublish, on_kubelet: bool) -> None:
        super().__init__(plugin, example, on_kubelet)
        self.volumes: list[CsiVolume] = []
        self.publications: list[Publication] = []
        self._numbers = itertools.count(1)

    def volume(self, name: str = "", **changes: Any) -> CsiVolume:
        """Return a new volume, or the static one, with these fields of its source changed."""
        source = replace(self.example.source, **changes)
        for same in (each for each in self.volumes if source.handle and each.source == source):
            return same
        volume = CsiVolume(source, name or f"volume-{len(self.volumes) + 1}")
        self.secrets.note(source)
        if source.lifecycle == "persistent":
            volume.provide(self.plugin, self._offered, number=len(self.volumes) + 1)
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
        made = Requests(root, self._offered, source, volume.name, pod, uid, context)
        if not self.is_on_kubelet:
            self.plant(f"{made.pod_directory}/volumes/kubernetes.io~empty-dir/cache/file")
        self.publications.append(Publication(self, volume, made, self.publications))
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
        if not volume.data:
            return
        if mounted := [use for use in self.users_of(volume) if use.mounts()]:
            mounted[0].assert_published()
        elif not self.is_on_kubelet:
            self.use(volume).set_up().tear_down()
