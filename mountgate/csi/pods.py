"""Run containers on a plugin's volumes, with our own calls or with the real kubelet's."""

import os
from dataclasses import replace
from functools import partial

from mountgate.csi import messages, objects, publications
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

_RETRIES = 4
"""Of the real kubelet, which pauses for 0.5, 1, 2 and 4 seconds."""


class CsiPod(Pod):
    """A pod with one container, which has a volume of the plugin on /data."""

    path = "/data"
    """Where its container has the volume."""

    def __init__(self, publication: Publication, document: Document) -> None:
        super().__init__(publication.csi.node, document)
        self.publication = publication
        """Its volume on the node."""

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


class Caller:
    """Plays the kubelet's part, and has the reference run each container on its target."""

    def __init__(self, csi: NodeWithVolumes) -> None:
        self.csi = csi
        self.node = csi.node

    def _document(
        self, use: Publication, sub_paths: dict[str, str], nested: str | None, user: int | None
    ) -> Document:
        volume = Volume("hostPath", name=use.volume.name, host_path=use.real_target)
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
        return self.node.track(CsiPod(use, document)).running()

    def sync(self, pods: list[CsiPod]) -> None:
        for pod in pods:
            pod.publication.republish()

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
        self._claimed: set[str] = set()
        entry = partial(registrar.main, self.node.root.path, csi.plugin.name)
        objection = self.node.sandbox.spawn(entry).exchange(b"", self.node.machine.seconds)
        if objection != b"":
            raise SetupError(f"The kubelet did not register the plugin: {objection!r}")

    def start(
        self, use: Publication, sub_paths: dict[str, str], nested: str | None, user: int | None
    ) -> CsiPod:
        document = self._document(use, sub_paths, nested, user)
        document["spec"]["volumes"][0] = objects.pod_volume(use)
        document["spec"]["serviceAccountName"] = use.requests.pod.service_account
        if not self._claimed:
            self.node.apply(*objects.of_driver(use, self.csi.is_republished))
        if use.volume.name not in self._claimed:
            self.node.apply(*objects.of_volume(use, self.node.namespace))
            self._claimed.add(use.volume.name)
        self.node.apply(document)
        pod = self.node.track(CsiPod(use, document))
        for _ in range(1 + _RETRIES):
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

    def delete(self, pod: CsiPod) -> None:
        use = pod.publication
        use.is_wanted = False
        pod.delete()
        self.node.sync()
        use.published = "no"
        use.assert_unpublished()
        if use.staging and not self.csi.users_of(use.volume):
            call, seconds = self.node.sandbox.call, self.node.machine.seconds
            wait_for(lambda: not call(os.path.lexists, use.staging), seconds, pause=0.02)
            use.assert_unstaged()
