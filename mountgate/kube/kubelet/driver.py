"""The driver behind --kubelet and --kubernetes."""

import itertools
import time
from collections.abc import Callable, Collection
from pathlib import Path

from mountgate import programs
from mountgate.errors import Crash
from mountgate.kube.kubelet import (
    containerd,
    controllers,
    daemons,
    host,
    losetup,
    releases,
    settings,
)
from mountgate.kube.kubelet.api import Api, Refused, path_of
from mountgate.kube.kubelet.barrier import Log
from mountgate.kube.kubelet.daemons import Daemons
from mountgate.kube.kubelet.pods import TrackedPod
from mountgate.kube.manifest.objects import Document
from mountgate.trial.driver import protocol
from mountgate.trial.driver.protocol import OK, Greeting, Reply
from mountgate.trial.driver.serve import Driver

_FEATURES = {
    "data-symlink": 0,
    "mount-propagation": 12,
    "subpath-expr": 17,
    "tokens": 20,
    "memory-empty-dir": 22,
}
"""Each with the first minor version that has all of it."""
_SHARE_FOR_DELETIONS = 1 / 4
"""Of a sync's time-out."""


class Kubelet(Driver):
    def __init__(
        self,
        directory: Path,
        oci_runtime: str | None = None,
        prepare_kubelet: Callable[[], None] | None = None,
    ) -> None:
        """`prepare_kubelet` is called in the kubelet's process, before it becomes the kubelet."""
        self._prepare_kubelet = prepare_kubelet
        self._directory = directory
        self._oci_runtime = oci_runtime

    def hello(self, request: protocol.Hello) -> Greeting:
        settings.STATE.mkdir()
        self._build = releases.identify(self._directory)
        self._root, self._images = Path(request.kubelet_root), request.images
        self._daemons = Daemons(f"{losetup.DIRECTORY}:{programs.search_path()}")
        self._api = Api(request.timeout)
        self._controllers = controllers.Controllers(self._api)
        self._log = Log(daemons.log_of("kubelet"))
        self._pods: dict[tuple[str, str], TrackedPod] = {}
        self._deleted: list[str] = []
        self._changed = self._republishes = False
        self._serials = itertools.count(2)
        logs = [str(daemons.log_of(name)) for name in ("containerd", "kubelet")]
        name = f"kubelet {self._build.version}{host.with_runtime(self._oci_runtime)}"
        return Greeting(
            protocol.VERSION, name, ["writer", "mounts"], self._features(), reusable=True, logs=logs
        )

    def _features(self) -> list[str]:
        found = [name for name, minor in _FEATURES.items() if self._build.minor >= minor]
        if self._build.minor >= 31 and host.Host.this_one().containerd >= (2,):
            found.append("recursive-read-only")
        return found

    def answer(self, request: protocol.Request) -> Reply | Greeting:
        if not isinstance(request, protocol.Hello):
            # Giving up before the harness does makes it an error, not the kubelet's time-out.
            self._daemons.deadline = time.monotonic() + request.timeout * 0.9
        try:
            return super().answer(request)
        except Refused as refusal:
            return Reply(ok=False, problem="setup", error=f"The API server refused: {refusal}")
        except OSError as error:
            return Reply(ok=False, problem="setup", error=f"The kubelet's driver failed: {error}")

    def _follow(self, what: str | Callable[[], str], condition: Callable[[], bool]) -> None:
        def after_reading() -> bool:
            self._catch_up()
            return condition()

        self._daemons.wait_for(what, after_reading)

    def _catch_up(self) -> None:
        self._log.catch_up([pod.progress for pod in self._pods.values() if pod.uid])

    def start_node(self, request: protocol.StartNode) -> Reply:
        if "etcd" in self._daemons:
            return self._start_kubelet()
        self._start_cluster()
        try:
            return self._start_kubelet()
        except Crash:
            # Once in a long while a release dies as it starts, where systemd would start it again.
            # It has not seen a pod yet, so no fault with volumes is hidden by that.
            self._daemons.stop("kubelet", kill=True)
            return self._start_kubelet()

    def _start_cluster(self) -> None:
        """Start all that a kubelet needs around it: etcd, the API server and containerd."""
        settings.fake_sysctls()
        losetup.install_stand_in()
        self._daemons.start(settings.etcd(self._build))
        self._daemons.start(settings.containerd(self._oci_runtime))
        self._daemons.start(settings.api_server(self._build))
        self._daemons.wait_for("containerd", containerd.is_listening)
        for name, root in self._images.items():
            archive = containerd.image_archive(name, root, programs.static_busybox())
            containerd.ctr(self._daemons.environment, "images", "import", str(archive))
        self._daemons.wait_for("the API server", lambda: self._api.has("/healthz"), nap=0.2)

    def _start_kubelet(self) -> Reply:
        self._catch_up()
        starts = self._log.starts
        pid = self._daemons.start(
            settings.kubelet(self._build, str(self._root)), self._prepare_kubelet
        )
        self._follow("the kubelet to start", lambda: self._log.starts > starts)
        node = f"/api/v1/nodes/{settings.NODE}"
        self._daemons.wait_for("the kubelet to register", lambda: self._api.has(node), nap=0.2)
        self._daemons.check()  # After a restart it is registered at once, alive or not.
        return Reply(ok=True, pid=pid)

    def stop_node(self, request: protocol.StopNode) -> Reply:
        self._daemons.stop("kubelet", request.kill)
        return OK

    def apply(self, request: protocol.Apply) -> Reply:
        self._changed = True
        for document in request.objects:
            if document["kind"] == "Pod":
                self._pods.setdefault(_key(document), TrackedPod(document)).document = document
            elif document["kind"] in controllers.KINDS:
                self._controllers.apply(document)
            else:
                self._api.put(document)
            if document["kind"] == "CSIDriver":
                self._republishes = document["spec"].get("requiresRepublish", False)
        return OK

    def delete(self, request: protocol.Delete) -> Reply:
        self._changed = True
        for document in request.objects:
            if document["kind"] == "Pod":
                # With no kubelet to confirm it, only a forced deletion makes an orphan.
                pod = self._pods.pop(_key(document))
                self._delete_pod(pod, force="kubelet" not in self._daemons)
            elif document["kind"] in controllers.KINDS:
                self._controllers.delete(document)
            else:
                self._api.call("DELETE", path_of(document))
        return OK

    def _delete_pod(self, pod: TrackedPod, force: bool) -> None:
        if pod.uid:
            self._api.call("DELETE", f"{path_of(pod.document)}?gracePeriodSeconds={int(not force)}")
            self._deleted.append(pod.uid)

    def reset(self, request: protocol.Reset) -> Reply:
        self._daemons.check()
        while self._pods:
            self._delete_pod(self._pods.popitem()[1], force=True)
        self._deleted.clear()
        return OK

    def sync(self, request: protocol.Sync) -> Reply:
        blocked = [pod for pod in self._pods.values() if pod.is_blocked]
        self._refresh(self._pods.values())
        # While a pod waited for one volume, its others were not refreshed.
        self._refresh([pod for pod in blocked if not pod.is_blocked])
        self._await_deletions(request.timeout)
        self._deleted.clear()
        self._follow("volumes to grow", self._controllers.has_growth_settled)
        errors = [error for pod in self._pods.values() for error in pod.progress.failures.values()]
        errors += self._controllers.errors
        return Reply(ok=not errors, error="; ".join(errors))

    def _refresh(self, pods: Collection[TrackedPod]) -> None:
        self._catch_up()
        for pod in pods:
            if pod.uid:
                pod.progress.begin(self._changed, pod.is_blocked)
                pod.touch(self._api, next(self._serials))
            else:
                pod.create(self._api, self._republishes)
        self._changed = False
        for pod in pods:
            self._await(pod)

    def _await(self, pod: TrackedPod) -> None:
        def is_done() -> bool:
            if pod.progress.must_ask_again:
                pod.progress.must_ask_again = False
                pod.touch(self._api, next(self._serials))
            return pod.progress.is_done

        self._follow(lambda: f"the kubelet to {pod.progress}", is_done)
        self._follow("containers to start or fail", lambda: pod.has_settled(self._api))

    def _await_deletions(self, timeout: float) -> None:
        """Wait until deleted pods are gone, or until the kubelet has had every chance."""
        # A pod's directory goes in a round of housekeeping, and those are two seconds apart. Old
        # kubelets can take many, so they get longer than a container collection's minute.
        rounds = 10 if self._build.minor >= 22 else 40
        first = self._log.housekeepings
        # The rounds keep their pace on a slow machine, and the rest of a deletion does not.
        earliest = time.monotonic() + timeout * _SHARE_FOR_DELETIONS

        def has_had_its_chance() -> bool:
            idle_rounds = self._log.housekeepings - max(first, self._log.round_of_last_removal)
            return idle_rounds >= rounds and time.monotonic() >= earliest

        self._follow("the kubelet's housekeeping", lambda: self._are_gone() or has_had_its_chance())

    def _are_gone(self) -> bool:
        return not any(
            (self._root / "pods" / uid).exists() or containerd.running(uid) for uid in self._deleted
        )

    def container(self, request: protocol.FindContainer) -> Reply:
        pod = self._pods[request.namespace, request.pod]
        if pid := containerd.running(pod.uid).get(request.container):
            return Reply(ok=True, pid=pid)
        return Reply(ok=False, error=pod.refusals.get(request.container, "it has stopped"))

    def volume(self, request: protocol.FindVolume) -> Reply:
        pod = self._pods[request.namespace, request.pod]
        # A raw block volume is under volumeDevices.
        found = next(self._root.glob(f"pods/{pod.uid}/volume*s/*/{request.volume}"), None)
        return Reply(ok=True, path=str(found)) if found else Reply(ok=False, error="it is gone")

    def restart_container(self, request: protocol.RestartContainer) -> Reply:
        """Give the container a new name for its image. One that is killed would meet a back-off."""
        pod = self._pods[request.namespace, request.pod]
        old = containerd.running(pod.uid).get(request.container)
        index = [container.name for container in pod.spec.containers].index(request.container)
        first = pod.spec.containers[index].image
        name = f"{first}-{next(self._serials)}"
        containerd.ctr(self._daemons.environment, "images", "tag", first, name)
        self._catch_up()
        pod.progress.begin(self._changed)
        self._api.patch(pod.document, {f"/spec/containers/{index}/image": name})
        self._follow(
            "the container to stop", lambda: old not in containerd.running(pod.uid).values()
        )
        self._await(pod)
        return OK


def _key(pod: Document) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["name"]
