"""Take a node through any operations, and hold it to the specification after each."""

import base64
import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from mountgate.errors import Harm, UsageError, Violation
from mountgate.kube.manifest import load, shapes, sources, validate
from mountgate.kube.manifest.located import Unusable
from mountgate.kube.manifest.objects import Document
from mountgate.kube.manifest.published import MODELLED
from mountgate.kube.manifest.volume_fields import OBJECT_NAME
from mountgate.mounts import looking
from mountgate.mounts.specification import history, host, modelled
from mountgate.mounts.specification.pods import Undefined
from mountgate.mounts.specification.sights import Deviation, Expectation
from mountgate.node.planting import interpreter
from mountgate.pods import manifests
from mountgate.pods.container import Container
from mountgate.pods.cycles import Cycles
from mountgate.pods.node import Node
from mountgate.pods.pod import Pod
from mountgate.pods.reproducers import checks, seen, steps

_HARM: dict[str, Harm] = {"secret-leak": "secret-leak", "bystander": "bystander"}
_NOT_MOUNTED = "is not mounted"
_IDLE_SYNCS = 2
_RESTARTS_OF_A_LEAK = 3
"""A node whose mounts grow in so many restarts in a row leaks them."""
_METADATA = shapes.Partial(
    {"name": OBJECT_NAME, "labels": shapes.STRINGS, "annotations": shapes.STRINGS}, validate.WATCHED
)


class Departure(Violation):
    """The node has left what the specification allows."""

    def __init__(self, symptom: str, message: str, files: Sequence[str] = ()) -> None:
        super().__init__(message, files=files, harm=[_HARM[symptom]] if symptom in _HARM else [])
        self.rule = symptom


def _valid(document: Document) -> Document:
    """Return an object as the API server would store it. Raises `Unusable` if it would not."""
    (fields,) = load.documents(msgspec.json.encode(document), "the manifest")
    if (kind := fields.get("kind")) == "Pod":
        shapes.check(fields.section("metadata"), _METADATA, "metadata", fields.place)
        validate.pod_spec(fields.section("spec"), ())
        for name, place in validate.newer_fields(fields.section("spec")):
            raise place.refusal(f"`{name}` is newer than {MODELLED}, and is not modelled.")
    elif kind in ("Secret", "ConfigMap"):
        sources.read(fields)
        values = sources.values_of(fields)
        encoded = fields.section("data" if kind == "Secret" else "binaryData")
        encoded.update({key: base64.b64encode(values[key]).decode() for key in encoded})
    stored: Document = msgspec.to_builtins(fields)
    return stored


class Walk:
    """Operations on a node: the `walk` fixture. After each, every container must see what
    [the specification](explore.md#the-specification) allows. While the agent is up, each syncs."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._history = history.History()
        self._pods: dict[str, Pod] = {}
        self._deleted: list[tuple[Pod, str]] = []
        self._has_host_paths = False
        subject, profiles = node.machine.subject, node.machine.greeting.profiles
        self._judges_mounts = subject.runs_in_reference or "mounts" in profiles

    def start(self, documents: Sequence[Document], killed_at: int = 0) -> None:
        """Submit a manifest with one pod. With `killed_at`, kill the agent at that step of the
        pod's set-up."""
        with self._step("After the pod's start"):
            documents = modelled.manifest([*map(_valid, documents)], self._node.namespace)
            self._history.start(documents, killed_at)
            placed = [self._with_host_paths(document) for document in documents]
            if killed_at:
                pod, _ = self._node.submit_until_killed(placed, killed_at)
            else:
                pod = self._node.submit(placed)
            self._pods[pod.address[1]] = pod

    def update(self, kind: str, name: str, content: Mapping[str, bytes] | None) -> None:
        """Give a `Secret` or a `ConfigMap` these values. None deletes it."""
        with self._step(f"After {'the deletion' if content is None else 'an update'} of {name}"):
            self._history.update(kind, name, content)
            build = manifests.secret if kind == "Secret" else manifests.config_map
            document = _valid(build(name, content or {}))
            (self._node.delete if content is None else self._node.apply)(document)
            self._sync()

    def label(self, pod: str, value: str) -> None:
        """Set a pod's label `stage`."""
        with self._step("After a label has changed"):
            self._history.label(pod, value)
            document = self._pods[pod].document
            document["metadata"].setdefault("labels", {})[history.LABEL] = value
            self._node.apply(document)
            self._sync()

    def write(self, pod: str, container: str, path: str) -> None:
        """Have a container create a file in one of its mounts."""
        with self._step("After a container's write"):
            file, _, is_accepted = self._history.write(pod, container, path)
            outcome = self._pods[pod].containers[container].try_creating(file)
            if outcome not in (["accepted"] if is_accepted else ["EROFS", "EACCES"]):
                words = f"creating {file} in the container gives the wrong result: {outcome}."
                place = steps.Place(pod, container)
                check = checks.Succeeds(place, ("" if is_accepted else "! ") + seen.appending(file))
                raise self._node.journal.broken(check, Departure("access", words))

    def restart(self, pod: str, container: str) -> None:
        """Have a container replaced. Restarts may not keep adding mounts."""
        with self._step(f"After a restart of {container}"):
            self._history.restart(pod, container)
            for _ in range(_RESTARTS_OF_A_LEAK):
                before = len(self._node.mounts())
                self._pods[pod].containers[container].restart()
                if len(self._node.mounts()) <= before:
                    return
            words = "the node has more mounts, and each further restart adds some."
            raise Departure("growth", words)

    def delete(self, pod: str) -> None:
        """Delete a pod. Once the node has synced, nothing of it may be left."""
        with self._step(f"After the deletion of {pod}"):
            self._history.delete(pod)
            self._forget(pod).delete()
            self._sync()

    def orphan(self, pod: str, *hazards: str) -> None:
        """Delete a pod while the agent is down, as `Pod.orphaned` does."""
        with self._step(f"After {pod} has become an orphan"):
            self._history.orphan(pod)
            with self._forget(pod).orphaned(*hazards):
                self._node.sync()

    def idle(self) -> None:
        """Sync with no change. The kubelet root may not keep growing."""
        with self._step("After syncs with no change"):
            self._history.idle()
            for _ in Cycles(self._node, _IDLE_SYNCS).leaving_nothing():
                self._node.sync()

    def stop(self, kill: bool = False) -> None:
        """Stop the node agent. Until `resume`, a change may arrive or not."""
        with self._step("After the agent has stopped"):
            self._history.stop()
            self._node.stop_agent(kill)

    def resume(self) -> None:
        """Start the node agent again."""
        with self._step("After the agent's restart"):
            self._history.resume()
            self._node.start_agent()
            self._sync()

    def reboot(self) -> None:
        """Reboot the node, as `Node.reboot` does."""
        with self._step("After a reboot"):
            self._history.reboot()
            self._node.reboot()

    def mount_on_node(self) -> None:
        """Mount another filesystem inside the hostPath /srv/data."""
        with self._step("After a mount on the node"):
            self._history.mount_on_node()
            self._node.mount_disk(f"{self._node.scratch}{host.DIRECTORY}/{host.LATE_MOUNT}")
            for pod in self._pods.values():
                for container in pod.containers.values():
                    container.accept_mounts()

    def _sync(self) -> None:
        if self._history.is_up:
            self._node.sync()

    def _with_host_paths(self, document: Document) -> Document:
        document = copy.deepcopy(document)
        for volume in document.get("spec", {}).get("volumes", ()):
            if "hostPath" in volume:
                volume["hostPath"]["path"] = self._node.scratch + volume["hostPath"]["path"]
                if not self._has_host_paths:
                    self._node.sandbox.call(interpreter.apply, *host.planting(self._node.scratch))
                self._has_host_paths = True
        return document

    def _forget(self, name: str) -> Pod:
        pod = self._pods.pop(name)
        self._deleted.append((pod, pod.state_directory()))
        return pod

    @contextlib.contextmanager
    def _step(self, moment: str) -> Iterator[None]:
        try:
            yield
            self._judge()
        except Undefined as reason:
            raise UsageError(
                f"{moment}, mountgate cannot tell what should happen: {reason}."
            ) from None
        except Unusable as refusal:
            raise UsageError(f"The API server would refuse an object. {refusal.cause}") from None
        except Violation as failure:
            words = str(failure)
            failure.args = (f"{moment}, {words[0].lower()}{words[1:]}",)
            raise

    def _judge(self) -> None:
        broken = self._node.journal.broken
        while self._deleted and self._history.is_up:
            pod, directory = self._deleted.pop()
            pod.assert_gone(directory)
        for name, state in self._history.pods.items():
            for each in state.containers.values():
                container = self._pods[name].containers[each.name]
                if each.starts and not container.is_running():
                    refusal = Departure("start", f"{each.name} does not run: {container.refusal}")
                    raise broken(checks.Runs(container.place), refusal)
                if not each.starts and container.is_running():
                    words = f"{each.name} was started before all its volumes were ready."
                    raise broken(
                        checks.DoesNotStart(container.place), Departure("early start", words)
                    )
                if each.starts and (faults := list(self._faults(container, state, each))):
                    first = max(faults, key=lambda fault: fault.symptom in _HARM)
                    lines = [f"! {fault.path} {fault.words}" for fault in faults]
                    message = f"{first.path} {first.words} in container {each.name}."
                    departure = Departure(first.symptom, message, lines)
                    if first.words == _NOT_MOUNTED:
                        broken(checks.IsMounted(container.place, first.path), departure)
                    raise departure

    def _faults(
        self, container: Container, pod: history.PodModel, state: history.ContainerModel
    ) -> Iterator[Deviation]:
        paths = [mount.path for mount in state.mounts]
        sights = container.observe(looking.of_container, paths)
        is_live = "live-subpath" in self._node.features and self._history.is_up
        for mount in state.mounts:
            if (sight := sights[mount.path]) is None:
                yield Deviation("mount", mount.path, _NOT_MOUNTED)
                continue
            expectation = Expectation(pod, state, mount, self._history.has_late_mount, is_live)
            yield from expectation.faults_of_content(sight)
            if self._judges_mounts:
                yield from expectation.faults_of_mount(sight)
