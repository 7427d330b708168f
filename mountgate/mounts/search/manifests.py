"""Build a walk's pods, and make them plainer."""

import copy
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from mountgate.kube.manifest.objects import Document
from mountgate.mounts.specification import pods
from mountgate.mounts.specification.history import LABEL
from mountgate.pods import manifests

VARIABLE = "POD"

_OPTIONAL_FIELDS = {
    *("items", "optional", "defaultMode", "mode", "medium", "sizeLimit", "runAsUser", "fsGroup"),
    *("subPath", "subPathExpr", "readOnly", "recursiveReadOnly", "mountPropagation"),
}
_DEPENDENTS = {"readOnly": "recursiveReadOnly", "medium": "sizeLimit", "runAsUser": "runAsGroup"}


def pod(
    name: str, mounts: Mapping[str, list[Document]], volumes: list[Document], security: Document
) -> Document:
    """Build a pod from the mounts of each container. It gets nothing that these do not need."""
    containers = [manifests.container(each, [*own]) for each, own in mounts.items() if own]
    for container in containers:
        if any("subPathExpr" in mount for mount in container["volumeMounts"]):
            reference = {"fieldRef": {"fieldPath": "metadata.name"}}
            container["env"] = [{"name": VARIABLE, "valueFrom": reference}]
    used = {mount["name"] for own in mounts.values() for mount in own}
    volumes = [volume for volume in volumes if volume["name"] in used]
    group = {"runAsGroup": security["runAsUser"]} if "runAsUser" in security else {}
    spec = {"securityContext": security | group} if security else {}
    is_labelled = pods.sources_in(volumes, "downwardAPI")
    metadata = {"name": name} | ({"labels": {LABEL: "first", "app": name}} if is_labelled else {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": spec | {"containers": containers, "volumes": volumes},
    }


def as_volume_source(kind: str, source: Document) -> Document:
    """A secret's name is `secretName` in a volume, and `name` in a projection."""
    renamed = {"name": "secretName"} if kind == "secret" else {}
    return {renamed.get(key, key): value for key, value in source.items()}


def likely_sub_paths(volume: Document) -> list[str]:
    """Return the paths of a volume's items, and the directories that they lie in."""
    paths = [item["path"] for _, each in pods.sources_of(volume) for item in each.get("items", ())]
    return [*paths, *filter(None, map(posixpath.dirname, paths))]


def _with_less(value: Any, name: str = "") -> Iterator[Any]:
    """Yield copies that each lack one element of a list, or one optional field."""
    if isinstance(value, list):
        if value[1:] and name != "volumes":
            yield from (value[:index] + value[index + 1 :] for index in range(len(value)))
        for index, inner in enumerate(value):
            yield from ([*value[:index], less, *value[index + 1 :]] for less in _with_less(inner))
    elif isinstance(value, dict):
        for key in value:
            if key in _OPTIONAL_FIELDS and (name, key) != ("downwardAPI", "items"):
                yield {k: v for k, v in value.items() if k not in (key, _DEPENDENTS.get(key))}
        for key, inner in value.items():
            yield from (value | {key: less} for less in _with_less(inner, key))


def _plainer_volumes(volume: Document) -> Iterator[Document]:
    named, ((kind, source), *others) = {"name": volume["name"]}, pods.sources_of(volume)
    if kind != "emptyDir":
        yield named | {"emptyDir": {}}
    if "projected" in volume and not others and kind != "serviceAccountToken":
        mode = {key: value for key, value in volume["projected"].items() if key != "sources"}
        yield named | {kind: as_volume_source(kind, source) | mode}


def plainer(document: Document) -> Iterator[Document]:
    """Yield the pods that are one step plainer than this one."""
    name, spec = document["metadata"]["name"], document["spec"]
    volumes, specs = spec["volumes"], [*_with_less(spec)]
    for index, volume in enumerate(volumes):
        for other in _plainer_volumes(volume):
            specs.append(spec | {"volumes": [*volumes[:index], other, *volumes[index + 1 :]]})
    for less in specs:
        mounts = {container["name"]: container["volumeMounts"] for container in less["containers"]}
        yield pod(name, mounts, less["volumes"], less.get("securityContext", {}))


def without_secrets(document: Document) -> Document:
    """Return the pod with a ConfigMap in place of each Secret."""
    document = copy.deepcopy(document)
    for volume in document["spec"]["volumes"]:
        for holder in volume["projected"]["sources"] if "projected" in volume else [volume]:
            if source := holder.pop("secret", None):
                renamed = {key.replace("secretName", "name"): v for key, v in source.items()}
                holder["configMap"] = renamed
    return document
