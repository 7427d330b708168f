"""Say what is special about a walk, and which scenarios of the catalogue try that."""

import itertools
from collections.abc import Iterator

from mountgate.mounts.specification import pods
from mountgate.mounts.specification.history import ContainerModel, History, PodModel, Store
from mountgate.mounts.specification.pods import MountModel
from mountgate.node.kernel.mountinfo import is_beneath
from mountgate.pods import features
from mountgate.trial.search import Trait

TRAITS = {
    "api-volume": Trait(
        "a volume that is filled from the API", "content/text-is-exact read-only/touch-in-secret"
    ),
    "secret": Trait("a secret", "backing/secret-is-only-in-memory/secret"),
    "projected": Trait("a projected volume", "sources/projected-sources-merge"),
    "downwardAPI": Trait("the downward API", "sources/downward-api-follows-metadata"),
    "serviceAccountToken": Trait("a service account token", "tokens/"),
    "emptyDir": Trait("an emptyDir", "empty-dir/any-user-can-write/disk"),
    "medium": Trait("`medium: Memory`", "empty-dir/memory-is-a-tmpfs"),
    "sizeLimit": Trait("a sizeLimit", "empty-dir/memory-has-its-size-limit"),
    "hostPath": Trait("a hostPath", "host-path/submounts-come-along"),
    "created-host-path": Trait(
        "a hostPath whose type ends in OrCreate", "host-path/missing-path-is-created"
    ),
    "items": Trait("items", "content/items-take-deep-paths"),
    "optional": Trait("an optional source", "sources/optional-object-comes-and-goes"),
    "odd-key": Trait("a key with an odd name", "content/odd-names-come-and-go"),
    "odd-value": Trait("a value that is empty, binary or large", "content/binary-is-exact"),
    "defaultMode": Trait("a defaultMode", "content/modes-are-exact"),
    "mode": Trait("an item's mode", "content/modes-are-exact"),
    "runAsUser": Trait("a user other than root", "content/non-root-user-can-read"),
    "fsGroup": Trait("an fsGroup", "content/fs-group-grants-access"),
    "readOnly": Trait("readOnly", "read-only/read-only-is-per-mount"),
    "recursiveReadOnly": Trait("recursiveReadOnly", "host-path/recursive-read-only"),
    "mountPropagation": Trait("mountPropagation", "propagation/nodes-mount-reaches-the-container"),
    "subPath": Trait(
        "a subPath", "subpath/file-and-directory subpath/live-file-gets-updates/secret"
    ),
    "subPathExpr": Trait("a subPathExpr", "subpath/expression-is-expanded"),
    "nested": Trait("one mount inside another", "nested/inner-volume-survives-syncs"),
    "two-mounts": Trait("two mounts"),
    "second-container": Trait("two containers"),
    "second-pod": Trait("two pods", "lifecycle/deleting-one-pod-spares-another"),
    "root": Trait(
        "a kubelet root that is a link", "lifecycle/deleted-pod-leaves-nothing/near-link"
    ),
    "waiting": Trait("a volume that is not available", "sources/start-waits-for-required"),
    "update": Trait("an update", "updates/changed-value-arrives"),
    "absence": Trait("an object that is deleted", "sources/deleted-object-keeps-old-data"),
    "label": Trait("a label that changes", "sources/downward-api-follows-metadata"),
    "write": Trait("a container's write", "read-only/touch-in-secret-is-refused"),
    "restart": Trait("a container's restart", "subpath/restart-gets-new-bytes"),
    "idle": Trait("syncs with no change", "leaks/syncs-leave-nothing"),
    "stop": Trait("a stop of the agent", "lifecycle/updates-outlast-node-restart"),
    "killed-set-up": Trait(
        "an agent that is killed while it sets up a pod", "reboot/killed-set-up-is-finished"
    ),
    "reboot": Trait("a reboot", "reboot/volumes-return"),
    "delete": Trait("a pod's deletion", "lifecycle/deleted-pod-leaves-nothing/plain"),
    "orphan": Trait("directories of orphaned pods", "orphans/clean-up-is-safe/busy"),
    "orphan-in-empty-dir": Trait(
        "a mount in an orphan's emptyDir", "orphans/clean-up-is-safe/in-empty-dir"
    ),
    "orphaned-host-subpath": Trait(
        "an orphan with a subPath of a hostPath", "orphans/subpath-of-host-path-goes"
    ),
    "mount_on_node": Trait("a later mount on the node", "propagation/nodes-mount"),
    "read-only-host-path": Trait("a read-only hostPath", "host-path/read-only-keeps-the-flags"),
    "file-in-api-volume": Trait(
        "a file that is mounted in an API volume", "nested-start/subpath-file-in-config-map"
    ),
    "in-read-only": Trait(
        "a mount point that a read-only mount lacks", "nested-start/under-read-only-empty-dir"
    ),
    "image-link": Trait(
        "a mount that lands inside another through a link in the image",
        "nested-start/through-image-link",
    ),
    "point-changes-type": Trait(
        "a mount point that changes type", "nested-start/mount-point-changes-type/emptydir"
    ),
    "item-beside-point": Trait(
        "an item beside a mount point", "nested/item-beside-mount-point/native"
    ),
    "key-at-point-removed": Trait(
        "the removal of a key that is named like a mount point",
        "nested/key-named-like-mount-point-is-removed/native",
    ),
    "path-changes-type": Trait(
        "a path that changes between file and directory", "updates/file-becomes-directory/configmap"
    ),
    "subpath-directory-updated": Trait(
        "an update under a subPath directory", "subpath/directory-stays-whole/configmap"
    ),
    "absent-subpath-comes": Trait(
        "a key that comes after a subPath has named it",
        "subpath/absent-key-is-not-hidden-later/configmap",
    ),
    "subpath-updated-while-waiting": Trait(
        "an update under a subPath before the first start",
        "subpath/start-after-waiting-gets-new-bytes",
    ),
    "subpath-changes-type": Trait(
        "a restart after a subPath's key is removed",
        "subpath/restart-after-optional-key-is-removed",
    ),
}
"""The plainest come first."""


def of_history(history: History) -> Iterator[str]:
    """Yield the traits of every pod, and of the situations that it has come into."""
    if len(history.every_pod) > 1:
        yield "second-pod"
    for pod in history.every_pod:
        yield from features.fields_in(pod.document["spec"])
        if len(pod.containers) > 1:
            yield "second-container"
        if not pod.has_started:
            yield "waiting"
        for store in pod.stores.values():
            yield from _of_store(store)
        for container in pod.containers.values():
            if len(container.mounts) > 1:
                yield "two-mounts"
            for mount in container.mounts:
                yield from _of_mount(store := pod.stores[mount.volume], container, mount)
                if pod.is_orphan and store.kind == "hostPath" and mount.sub_path:
                    yield "orphaned-host-subpath"
            for outer, inner in pods.nestings(container.mounts):
                yield from _of_nesting(pod, outer, inner)


def _top(path: str) -> str:
    return path.partition("/")[0]


def _of_store(store: Store) -> Iterator[str]:
    if store.is_api:
        yield "api-volume"
    if store.source.get("type", "").endswith("OrCreate"):
        yield "created-host-path"
    for old, new in itertools.pairwise(store.versions):
        if any(is_beneath(a, b) or is_beneath(b, a) for a in old for b in new):
            yield "path-changes-type"


def _of_mount(store: Store, container: ContainerModel, mount: MountModel) -> Iterator[str]:
    if store.kind == "hostPath" and mount.read_only:
        yield "read-only-host-path"
    starts, name = [start[mount.volume] for start in container.starts], mount.sub_path
    if not (name and store.is_api and starts):
        return
    if len({name in store.versions[start] for start in starts}) > 1:
        yield "subpath-changes-type"
    if starts[0] > 0:
        yield "subpath-updated-while-waiting"
    is_renewed = "serviceAccountToken" in features.fields_in(store.volume)
    for start in starts:
        then, *later = store.versions[start:]
        if any(is_beneath(path, name) for path in then):
            if is_renewed or later:
                yield "subpath-directory-updated"
        elif name not in then and any(_top(path) == _top(name) for each in later for path in each):
            yield "absent-subpath-comes"


def _of_nesting(pod: PodModel, outer: MountModel, inner: MountModel) -> Iterator[str]:
    store, point = pod.stores[outer.volume], outer.in_volume(inner.path)
    types = {is_file for _, is_file in store.points.get(point, ())}
    yield "nested"
    if not is_beneath(inner.fields["mountPath"], outer.fields["mountPath"]):
        yield "image-link"
    if len(types) > 1:
        yield "point-changes-type"
    if bool(outer.sub_path) if store.is_api else outer.read_only:
        yield "in-read-only"
    elif store.is_api:
        if True in types:
            yield "file-in-api-volume"
        alike = [[path for path in each if _top(path) == _top(point)] for each in store.versions]
        if any(not store.is_hidden(path) for paths in alike for path in paths):
            yield "item-beside-point"
        if any(old and not new for old, new in itertools.pairwise(alike)):
            yield "key-at-point-removed"
