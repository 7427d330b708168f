"""Create and delete objects of any kind in the API server on loopback. This runs beside it."""

import functools
from urllib.parse import quote

from mountgate.kube.control_plane import store
from mountgate.kube.kubelet.api import Api, Refused
from mountgate.kube.manifest.objects import Document
from mountgate.node.supervision.child import wait_for

_SECONDS = 30
_APPLY = "?fieldManager=mountgate&force=true"
_OF_ANOTHER_CLUSTER = ("uid", "resourceVersion", "managedFields", "deletionTimestamp")


class UnknownKind(Refused):
    """The server has no such kind, or not in that version."""


@functools.cache
def _api() -> Api:
    return Api(_SECONDS)


def _prefix(version: str) -> str:
    return f"/{'apis' if '/' in version else 'api'}/{quote(version)}"


_RESOURCES: dict[tuple[str, str], list[Document]] = {}


def _resources(version: str, kind: str) -> list[Document]:
    """Return a kind's resource, and then its subresources. Empty if it is not served."""
    if not _RESOURCES.get((version, kind)) and _api().has(_prefix(version)):
        found = [r for r in _api().call("GET", _prefix(version))["resources"] if r["kind"] == kind]
        _RESOURCES[version, kind] = sorted(found, key=lambda resource: "/" in resource["name"])
    return _RESOURCES.get((version, kind), [])


def _collection(document: Document) -> str:
    version, kind = document["apiVersion"], document["kind"]
    if not (resources := _resources(version, kind)):
        raise UnknownKind(f"it has no kind {kind} in {version}")
    if not resources[0]["namespaced"]:
        return f"{_prefix(version)}/{resources[0]['name']}"
    namespace = document["metadata"].get("namespace") or "default"
    if not _api().has(f"/api/v1/namespaces/{quote(namespace, safe='')}"):
        _api().call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    return f"{_prefix(version)}/namespaces/{namespace}/{resources[0]['name']}"


def _path(document: Document) -> str:
    return f"{_collection(document)}/{quote(document['metadata']['name'], safe='')}"


def apply(*documents: Document) -> None:
    """Create each object or change it, with its status."""
    for given in documents:
        metadata = {k: v for k, v in given["metadata"].items() if k not in _OF_ANOTHER_CLUSTER}
        document: Document = given | {"metadata": metadata}
        path = _path(document)
        _api().call("PATCH", path + _APPLY, document)
        resources = _resources(document["apiVersion"], document["kind"])
        if document["kind"] == "CustomResourceDefinition":
            _await_kind(document["spec"])
        elif "status" in document and any(each["name"].endswith("/status") for each in resources):
            _api().call("PATCH", f"{path}/status{_APPLY}", document)


def _await_kind(definition: Document) -> None:
    for version in (each["name"] for each in definition["versions"] if each["served"]):
        kind = f"{definition['group']}/{version}", definition["names"]["kind"]
        wait_for(functools.partial(_resources, *kind), _SECONDS, pause=0.02)


def create_pod(pod: Document) -> None:
    """Create a pod that keeps its uid and its status."""
    metadata = {key: value for key, value in pod["metadata"].items() if key != "uid"}
    # Under another name, since an earlier pod may still have this one.
    trial = pod | {"metadata": metadata | {"name": pod["metadata"]["uid"]}}
    whole = _api().call("POST", f"{_collection(pod)}?dryRun=All", trial)
    whole["metadata"] |= {key: pod["metadata"][key] for key in ("name", "uid")}
    store.put_pod(whole | {"status": whole["status"] | pod["status"]})


def delete_pod(pod: Document) -> None:
    path = _path(pod)
    if _api().has(path) and _api().call("GET", path)["metadata"]["uid"] == pod["metadata"]["uid"]:
        _api().call("DELETE", f"{path}?gracePeriodSeconds=0")
