"""Run containers on a plugin's volumes, with our own calls or with the real kubelet's."""

import os
import posixpath
import time
from dataclasses import replace
from functools import partial

from mountgate.csi import journal, messages, objects, publications, signs
from mountgate.csi.cloud import udev
from mountgate.csi.messages import Answer
from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.publication import Publication
from mountgate.csi.retries import CallRefused
from mountgate.errors import SetupError, Violation
from mountgate.kube.manifest.objects import Document
from mountgate.node.supervision.child import wait_for
from mountgate.pods import manifests
from mountgate.pods.manifests import Volume, VolumeMount
from mountgate.pods.pod import Pod
from mountgate.trial.driver import protocol

_PAUSES = (0.5, 1, 2, 4, 0)
"""The real kubelet's seconds of rest after each attempt, until we give up."""


class CsiPod(Pod):
    """A pod with one container, which has a volume of the plugin on /data."""

    path = "/data"
    """Where its container has the volume."""

    def __init__(self, publication: Publication, document: Document) -> None:
        super().__init__(publication.csi.node, document)
        self.publication = publication
        """Its volume on the node."""

    def try_creating(self, path: str) -> str:
        """Try to create a file. Returns `accepted`, or the name of the errno."""
        outcome, use = super().try_creating(path), self.publication
        if outcome == "EROFS" and not use.read_only and posixpath.dirname(path) == self.path:
            use.csi.journal.note(journal.Seen(signs.unwritable(use.real_target)))
        return outcome

    def assert_sees_volume(self) -> None:
        """Fail unless it can read all that it should, on the very mount that the target has."""
        use, inside = self.publication, self.mounts().holding(self.path)
        mount = use.assert_mounted()
        seen = self.look(publications.contents, self.path, use.names)
        use.assert_holds(seen, inside, "the container")
        if inside.deleted or inside.origin != mount.origin:
            raise Violation(
                "The container has a different directory than the one that is now on the target, "
                "so it no longer sees the volume.",
                mounts=[f"- {inside}", f"+ {mount}"],
            )


class RawPod(CsiPod):
    """Its container has a raw block volume as the device /data."""

    def assert_sees_volume(self) -> None:
        """Fail unless its device is the volume's disk."""
        self.publication.assert_published()
        device = self.look(udev.device_at, self.path)
        if device != self.node.sandbox.call(udev.device_at, self.publication.target):
            raise Violation("The container has another device than the one that is on the target.")


def _pod(use: Publication, document: Document) -> CsiPod:
    return (RawPod if use.requests.source.is_raw else CsiPod)(use, document)


class Caller:
    """Plays the kubelet's part, and has the reference run each container on its target."""

    def __init__(self, csi: NodeWithVolumes) -> None:
        self.csi = csi
        self.node = csi.node

    def _document(
        self, use: Publication, sub_paths: dict[str, str], nested: str | None, user: int | None
    ) -> Document:
        volume = Volume("hostPath", name=use.volume.name, host_path=use.real_target)
        if use.requests.source.is_raw:
            volume.fields["type"] = "BlockDevice"
        read_only, pod = use.read_only or None, use.requests.pod
        uses: list[VolumeMount] = [volume.at(CsiPod.path, read_only=read_only)]
        uses += [volume.at(path, sub_path, read_only) for path, sub_path in sub_paths.items()]
        uses += [Volume("emptyDir", name="nested").at(nested)] if nested else []
        return manifests.pod(pod.pod_name, uses, user, pod.fs_group)

    def start(
        self, use: Publication, sub_paths: dict[str, str], nested: str | None, user: int | None
    ) -> CsiPod:
        document = self._document(use.set_up(), sub_paths, nested, user)
        self.node.apply(document)
        self.node.sync()
        pod = self.node.track(_pod(use, document)).running()
        if use.requests.pod.republishes:  # A container's start makes the kubelet sync its pod.
            use.republish()
        return pod

    def sync(self, pods: list[CsiPod]) -> None:
        for pod in pods:
            pod.publication.republish()

    def expand(self, use: Publication, size: int) -> None:
        use.until_ok(partial(use.expand, size))

    def delete(self, pod: CsiPod) -> None:
        pod.delete()
        self.node.sync()
        pod.publication.tear_down()


class RealKubelet(Caller):
    """Gives the real kubelet a pod, and judges the node once it has made its calls."""

    def __init__(self, csi: NodeWithVolumes) -> None:
        from mountgate.csi import registrar  # It needs the csi extra.

        super().__init__(csi)
        self.node.namespace = csi.plugin.volumes.settings.namespace
        self._has_driver = False
        self._objects: dict[str, list[Document]] = {}
        """Those of each volume that is in use, by its name."""
        entry = partial(registrar.main, self.node.root.path, csi.plugin.name)
        objection = self.node.sandbox.spawn(entry).exchange(b"", self.node.machine.seconds)
        if objection != b"":
            raise SetupError(f"The kubelet did not register the plugin: {objection!r}")

    def _of_volume(self, use: Publication) -> list[Document]:
        size = use.volume.disk.size if use.volume.disk else use.requests.source.capacity
        return objects.of_volume(use.requests, self.node.namespace, size)

    def _provide(self, use: Publication) -> None:
        """Attach the volume, and make the objects that the kubelet will read."""
        is_attached = bool(self.csi.example.source.disks) or self.csi.plugin.attaches
        if not self._has_driver:
            republishes = self.csi.is_republished
            self.node.apply(
                *objects.of_driver(
                    use.requests, is_attached=is_attached, is_republished=republishes
                )
            )
            self._has_driver = True
        use.hand_over_disk()
        if use.volume.name not in self._objects:
            made = self._objects[use.volume.name] = self._of_volume(use)
            if is_attached and use.requests.source.handle:
                made.append(objects.attachment(use.requests))
            self.node.apply(*made)

    def start(
        self, use: Publication, sub_paths: dict[str, str], nested: str | None, user: int | None
    ) -> CsiPod:
        document = self._document(use, sub_paths, nested, user)
        document["spec"]["volumes"][0] = objects.pod_volume(use.requests)
        document["spec"]["serviceAccountName"] = use.requests.pod.service_account
        if use.requests.source.is_raw:
            (container,) = document["spec"]["containers"]
            del container["volumeMounts"][0]
            container["volumeDevices"] = [{"name": use.volume.name, "devicePath": RawPod.path}]
        self._provide(use)
        self.node.apply(document)
        pod = self.node.track(_pod(use, document))
        for _ in _PAUSES:
            self.node.sync()
            if pod.is_running():
                break
        else:
            code = "FAILED_PRECONDITION" if "FailedPrecondition" in pod.refusal else "an error"
            raise CallRefused(Answer(messages.NodePublishVolume.__name__, code, pod.refusal))
        uid = self.node.request(protocol.FindVolume(*pod.address[:2], use.volume.name)).path or ""
        uid = uid.removeprefix(f"{self.node.root.path}/pods/").partition("/")[0]
        use.requests = replace(use.requests, uid=uid)
        use.published = use.volume.staged = "yes"
        use.assert_published()
        return pod

    def sync(self, pods: list[CsiPod]) -> None:
        before = [pod.publication.mounts() for pod in pods]
        self.node.sync()
        for pod, mounts in zip(pods, before, strict=True):
            pod.publication.assert_same_mounts(mounts)

    def expand(self, use: Publication, size: int) -> None:
        self.node.apply(*self._of_volume(use))
        for pause in _PAUSES:
            if (reply := self.node.request(protocol.Sync())).ok:
                return
            time.sleep(pause)
        raise CallRefused(Answer(messages.NodeExpandVolume.__name__, "an error", reply.error))

    def delete(self, pod: CsiPod) -> None:
        use = pod.publication
        use.is_wanted = False
        pod.delete()
        self.node.sync()
        use.published = "no"
        use.assert_unpublished()
        if self.csi.users_of(use.volume):
            return
        if use.staging:
            self._await_unstage(use)
        use.take_back_disk()
        # The disk may come back under another name, and a volume's attributes cannot be changed.
        self.node.delete(*reversed(self._objects.pop(use.volume.name, [])))

    def _await_unstage(self, use: Publication) -> None:
        """The kubelet removes the staging directory once the plugin has said OK."""
        call, seconds = self.node.sandbox.call, self.node.machine.seconds
        if wait_for(lambda: not call(os.path.lexists, use.staging), seconds, pause=0.02):
            use.note("unstage", Answer(messages.NodeUnstageVolume.__name__, "OK"))
        use.assert_kubelet_would_unstage()
        use.assert_unstaged()
