"""What a node may hold after a history of operations. Everything here is pure.

An operation has the name and the arguments that it has on the harness's `Walk`. It raises
`Undefined` if Kubernetes does not say what comes of it, or if it makes no sense at this point.
"""

import copy
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from mountgate.kube.manifest.objects import Document
from mountgate.mounts.specification import host, pods, values
from mountgate.mounts.specification.pods import API_KINDS, MountModel, Undefined, require
from mountgate.node.kernel.mountinfo import is_beneath, is_within
from mountgate.pods.payloads import Payload

LABEL = "stage"
_LONGEST_OUTAGE = 3
"""Syncs for which a volume may be unavailable. A kubelet retries ever more rarely."""
_NOT_AT_REST = "the agent is down, or a volume is unavailable"
_PAGE = 4096
_IMAGE_FILES = ("/etc/app/main.conf", "/etc/app/other.conf")
_IMAGE_DIRECTORIES = ("/etc/app", "/run", "/tmp", "/dev/shm")


@dataclass
class Store:
    """What lies behind a volume. The pods that name one hostPath share it."""

    volume: Document
    versions: list[Payload] = field(default_factory=list)
    """Every payload that an API volume has been asked to hold."""
    oldest: int = 0
    """The first of them that it may still show."""
    is_available: bool = True
    files: dict[str, bytes] = field(default_factory=dict)
    """What any other volume holds."""
    points: dict[str, set[tuple[str, bool]]] = field(default_factory=lambda: defaultdict(set))
    """For each mount point in it, which containers have needed it, and whether as a file."""
    sub_paths: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.kind = pods.kind_of(self.volume)
        self.source: Document = self.volume[self.kind]
        self.is_api = self.kind in API_KINDS

    @property
    def size_limit(self) -> Fraction:
        return values.amount(self.source.get("sizeLimit", 0)) or Fraction(0)

    @property
    def paths(self) -> Sequence[str]:
        return [*(self.versions[-1] if self.versions else self.files)]

    def has_file_above(self, path: str) -> bool:
        return any(is_beneath(path, file) for file in self.paths if file)

    def is_hidden(self, path: str) -> bool:
        """Tell whether a mount point has taken a path, in this container or in another."""
        return any(is_within(path, point) for point in self.points)


@dataclass
class ContainerModel:
    name: str
    mounts: list[MountModel]
    security: Document
    starts: list[dict[str, int]] = field(default_factory=list)
    """For each start so far, the version that each volume had. Until the first, it must not run."""
    started_with_late_mount: bool = False


@dataclass
class PodModel:
    document: Document
    stores: dict[str, Store]
    containers: dict[str, ContainerModel]
    is_orphan: bool = False
    """It was deleted while the agent was down."""

    @property
    def is_ready(self) -> bool:
        return all(store.is_available for store in self.stores.values())

    @property
    def has_started(self) -> bool:
        return any(container.starts for container in self.containers.values())

    def is_file(self, mount: MountModel) -> bool:
        return mount.sub_path in self.stores[mount.volume].paths


class History:
    def __init__(self) -> None:
        self.objects: dict[tuple[str, str], Mapping[str, bytes]] = {}
        self.pods: dict[str, PodModel] = {}
        self.every_pod: list[PodModel] = []
        """The deleted ones too."""
        self.is_up = True
        self.has_late_mount = False
        self._host_paths: dict[str, Store] = {}
        self._immutable: set[tuple[str, str]] = set()
        self._outage = self._writes = 0

    def start(self, documents: Sequence[Document], killed_at: int = 0) -> None:
        require(self.is_up, "the agent is down")
        (document,) = (each for each in documents if each["kind"] == "Pod")
        for each in (each for each in documents if each is not document):
            key = each["kind"], each["metadata"]["name"]
            require(key not in self._immutable, f"{key[1]} is immutable")
            self.objects[key] = pods.content_of(each)
            if each.get("immutable"):
                self._immutable.add(key)
        name, spec = document["metadata"]["name"], document["spec"]
        is_new = all(pod.document["metadata"]["name"] != name for pod in self.every_pod)
        require(is_new, f"there has already been a pod named {name}")
        containers = {
            each["name"]: ContainerModel(
                each["name"], pods.mounts_of(each, document), pods.security_of(each, document)
            )
            for each in spec["containers"]
        }
        stores = {volume["name"]: self._store(volume) for volume in spec["volumes"]}
        self.pods[name] = PodModel(copy.deepcopy(document), stores, containers)
        self.every_pod.append(self.pods[name])
        self._sync()
        if killed_at:
            require(not self._outage, "the agent is killed while a volume is unavailable")

    def update(self, kind: str, name: str, content: Mapping[str, bytes] | None) -> None:
        require(kind in ("Secret", "ConfigMap"), f"{kind} is neither Secret nor ConfigMap")
        require((kind, name) not in self._immutable, f"{name} is immutable")
        require(content != self.objects.get((kind, name)), "the update changes nothing")
        if content is None:
            del self.objects[kind, name]
        else:
            self.objects[kind, name] = content
        self._sync()

    def label(self, pod: str, value: str) -> None:
        pods.require_label(value)
        document = (state := self._pod(pod)).document
        document["metadata"].setdefault("labels", {})[LABEL] = value
        for each in document["spec"]["containers"]:
            is_same = pods.mounts_of(each, document) == state.containers[each["name"]].mounts
            require(is_same, "a subPathExpr depends on the label")
        self._sync()

    def write(self, pod: str, container: str, path: str) -> tuple[str, bytes, bool]:
        """Return the new file's path and bytes, and whether the write must be accepted."""
        state, writer = self._pod(pod), self._running(pod, container)
        mount = next((mount for mount in writer.mounts if mount.path == pods.landing(path)), None)
        if mount is None:
            raise Undefined("nothing is mounted there")
        store, self._writes = state.stores[mount.volume], self._writes + 1
        may_be_file = "" in store.files or any(mount.sub_path in each for each in store.versions)
        require(not may_be_file, "the mount may be a file, and not a directory")
        require(not (store.is_api and mount.sub_path), "a kubelet may have deleted the directory")
        is_accepted = not (store.is_api or mount.read_only)
        file, data = f"{mount.path}/written-{self._writes}", b"written by the container"
        if is_accepted:
            is_root = not writer.security.get("runAsUser")
            require(is_root or store.kind == "emptyDir", "it depends on file modes on the node")
            may_be_full = 0 < store.size_limit < _PAGE * (len(store.files) + 1)
            require(not may_be_full, "the volume may be full")
            store.files[mount.in_volume(file)] = data
        return file, data, is_accepted

    def restart(self, pod: str, container: str) -> None:
        require(self.is_up and self._pod(pod).is_ready, _NOT_AT_REST)
        self._launch(self._pod(pod), self._running(pod, container))
        self._sync()

    def delete(self, pod: str) -> None:
        self._pod(pod).is_orphan |= not self.is_up
        del self.pods[pod]
        self._sync()

    def idle(self) -> None:
        require(self.is_up and not self._outage, _NOT_AT_REST)

    def stop(self, kill: bool = False) -> None:
        self.idle()
        self.is_up = False

    def resume(self) -> None:
        require(not self.is_up, "the agent is up")
        self.is_up = True
        self._sync()
        self.idle()

    def orphan(self, pod: str, *hazards: str) -> None:
        self.idle()
        self._pod(pod).is_orphan = True
        self.delete(pod)

    def reboot(self) -> None:
        self.idle()
        for pod in self.pods.values():
            for store in pod.stores.values():
                if store.source.get("medium") == "Memory":
                    store.files.clear()
            for container in pod.containers.values():
                self._launch(pod, container)

    def mount_on_node(self) -> None:
        is_possible = not self.has_late_mount and host.DIRECTORY in self._host_paths
        require(is_possible, "that mount exists already, or no pod would see it")
        self.has_late_mount = True

    def _pod(self, name: str) -> PodModel:
        require(name in self.pods, "there is no such pod")
        return self.pods[name]

    def _running(self, pod: str, name: str) -> ContainerModel:
        containers = self._pod(pod).containers
        require(name in containers and containers[name].starts, "the container does not run")
        return containers[name]

    def _store(self, volume: Document) -> Store:
        if "hostPath" not in volume:
            return Store(volume)
        path, kind = volume["hostPath"]["path"], volume["hostPath"].get("type", "")
        for other in {*host.PLANTED, *self._host_paths} - {path}:
            is_apart = not (is_within(path, other) or is_within(other, path))
            require(is_apart, f"the hostPath {path} overlaps {other}")
        require(kind or path in host.PLANTED, f"the hostPath {path} has no type, and may be absent")
        has_parent = kind != "FileOrCreate" or posixpath.dirname(path) == host.TOP
        require(has_parent, f"the directory of the hostPath {path} may be absent")
        if (files := host.files_of(path, kind)) is None:
            require(path not in self._host_paths, "another volume may have created the hostPath")
            return Store(volume, is_available=False)
        require(not self._outage, "another pod may be waiting for this hostPath")
        store = self._host_paths.setdefault(path, Store(volume, files=files))
        is_alike = ("" in files) == ("" in store.files)
        require(is_alike, "a hostPath is created both as a file and as a directory")
        return store

    def _sync(self) -> None:
        for pod in self.pods.values():
            for store in (store for store in pod.stores.values() if store.is_api):
                self._project(pod, store)
        if not self.is_up:
            return
        for pod in self.pods.values():
            self._note_points(pod)
            if pod.is_ready and not pod.has_started:
                for container in pod.containers.values():
                    self._launch(pod, container)
        for pod in self.pods.values():
            for store in pod.stores.values():
                _check_points(store)
        self._outage = 0 if all(pod.is_ready for pod in self.pods.values()) else self._outage + 1
        require(
            self._outage <= _LONGEST_OUTAGE,
            "a volume has been unavailable for so long that a kubelet may not retry for minutes",
        )

    def _project(self, pod: PodModel, store: Store) -> None:
        payload = pods.payload_of(store.volume, pod.document, self.objects)
        store.is_available = payload is not None
        if payload is None:
            is_safe = pod.has_started or not store.versions
            require(is_safe, "the pod may start with files from an object that has been deleted")
        elif [payload] != store.versions[-1:]:
            store.versions.append(payload)
        if store.is_available and self.is_up:
            store.oldest = len(store.versions) - 1

    def _note_points(self, pod: PodModel) -> None:
        for container in pod.containers.values():
            user = f"{pod.document['metadata']['name']}/{container.name}"
            for mount in container.mounts:
                pod.stores[mount.volume].sub_paths |= {mount.sub_path} - {""}
            types: dict[tuple[str, str], bool] = {}
            for outer, inner in pods.nestings(container.mounts):
                point, is_file = outer.in_volume(inner.path), pod.is_file(inner)
                is_alike = types.setdefault((outer.volume, point), is_file) == is_file
                require(is_alike, "a mount point must be both file and directory at once")
                pod.stores[outer.volume].points[point].add((user, is_file))

    def _launch(self, pod: PodModel, container: ContainerModel) -> None:
        for mount in container.mounts:
            store = pod.stores[mount.volume]
            is_in_file = "" in store.files or store.has_file_above(mount.sub_path)
            require(not (mount.sub_path and is_in_file), "a subPath lies in a file")
            clashes = mount.path in (_IMAGE_DIRECTORIES if pod.is_file(mount) else _IMAGE_FILES)
            clashes |= any(is_beneath(mount.path, file) for file in _IMAGE_FILES)
            require(not clashes, f"{mount.path} is of another type in the stand-in image")
        for outer, inner in pods.nestings(container.mounts):
            paths, point = pod.stores[outer.volume].paths, outer.in_volume(inner.path)
            require(not pod.is_file(outer), "a mount lies in a file")
            is_shared = outer.fields.get("mountPropagation") == "Bidirectional"
            require(not is_shared, "the inner mount may reach the node")
            if outer.sub_path:
                is_directory = any(is_beneath(path, point) for path in paths)
                clashes = is_directory if pod.is_file(inner) else point in paths
                require(not clashes, "a file is mounted on a directory, or the reverse")
        container.starts.append({name: store.oldest for name, store in pod.stores.items()})
        container.started_with_late_mount = self.has_late_mount


def _check_points(store: Store) -> None:
    for point, needs in store.points.items():
        users, types = (set(each) for each in zip(*needs, strict=True))
        may_change = len(users) == 1 and store.kind != "hostPath"
        require(len(types) == 1 or may_change, "a mount point must be both file and directory")
        is_above = any(is_beneath(other, point) for other in store.points)
        require(not (True in types and is_above), "a mount point lies in a file")
        require(not store.has_file_above(point), "a mount point lies beneath a file of the volume")
    require(not any(map(store.is_hidden, store.sub_paths)), "a subPath is a mount point")
