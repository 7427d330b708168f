"""Reduce a valid manifest to what bears on its volumes, in one spelling.

Whatever would bear on them in a way that the specification does not know raises `Undefined`, so
that no node is blamed for it.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence

from mountgate.kube.manifest.objects import Document
from mountgate.mounts.specification import pods, values
from mountgate.mounts.specification.pods import API_KINDS, require
from mountgate.node.kernel.mountinfo import is_within

_KINDS = (*API_KINDS, "emptyDir", "hostPath")
_SOURCES = ("secret", "configMap", "downwardAPI", "serviceAccountToken")
_USER = ("runAsUser", "runAsGroup")
_METADATA = r"metadata\.(name|namespace|(labels|annotations)\['[^']+'\])"
_SYSTEM = (
    *("/bin", "/dev", "/lib", "/lib64", "/proc", "/sys", "/usr/bin", "/usr/lib", "/usr/lib64"),
    *("/etc/hostname", "/etc/hosts", "/etc/resolv.conf"),
)
"""The stand-in container needs these, or a runtime mounts them."""
_SMALLEST_LIMIT = 4096
_DEEPEST, _LONGEST_NAME = 16, 255


def manifest(documents: Sequence[Document], namespace: str) -> list[Document]:
    """Return the pod, the Secrets and the ConfigMaps, moved to a namespace."""
    kept = [each for each in documents if each.get("kind") in ("Pod", "Secret", "ConfigMap")]
    count = sum(each["kind"] == "Pod" for each in kept)
    require(count == 1, f"the manifest has {count} objects of kind Pod, and a walk starts one")
    named = {each.get("metadata", {}).get("namespace") for each in kept} - {None, ""}
    require(len(named) <= 1, "the objects are in several namespaces")
    return [_object(each, namespace) for each in kept]


def _only(fields: Document, *names: str) -> Document:
    return {name: fields[name] for name in names if name in fields}


def _object(document: Document, namespace: str) -> Document:
    kind, metadata = document["kind"], document.get("metadata", {})
    require(metadata.get("name"), f"a {kind} has no name")
    header = {"apiVersion": "v1", "kind": kind}
    own = {"name": metadata["name"], "namespace": namespace}
    if kind != "Pod":
        sections = ("data", "stringData" if kind == "Secret" else "binaryData")
        return header | {"metadata": own} | _only(document, *sections, "immutable")
    own |= _only(metadata, "labels", "annotations")
    for value in own.get("labels", {}).values():
        pods.require_label(value)
    return header | {"metadata": own, "spec": _spec(document["spec"], own)}


def _spec(spec: Document, metadata: Document) -> Document:
    for name in ("initContainers", "ephemeralContainers"):
        require(not spec.get(name), f"the commands of `{name}` may change a volume")
    require(spec.get("hostUsers", True), "`hostUsers: false` maps the owners of files")
    used = {mount["name"] for each in spec["containers"] for mount in each.get("volumeMounts", ())}
    volumes = [_volume(each) for each in spec.get("volumes", ()) if each["name"] in used]
    downward = pods.sources_in(volumes, "downwardAPI")
    items = [item for _, source in downward for item in source.get("items", ())]
    measured = {
        each["resourceFieldRef"]["containerName"] for each in items if "fieldRef" not in each
    }
    for name in measured - {each["name"] for each in spec["containers"]}:
        require(False, f"a `resourceFieldRef` names {name}, which is no container")
    if any(each.get("fieldRef", {}).get("fieldPath") == "metadata.annotations" for each in items):
        texts = metadata.get("annotations", {}).values()
        is_plain = re.sub("[\t\r\n]", "", "".join(texts)).isprintable()
        require(is_plain, "an annotation has a character that programs quote differently")
    security = _only(spec.get("securityContext", {}), *_USER, "fsGroup", "supplementalGroups")
    containers = [_container(each, each["name"] in measured) for each in spec["containers"]]
    return {"securityContext": security, "containers": containers, "volumes": volumes}


def _container(container: Document, is_measured: bool) -> Document:
    require(not container.get("volumeDevices"), "`volumeDevices` are not modelled")
    last = {each.get("name"): each for each in container.get("env") or () if isinstance(each, dict)}
    kept = {
        "name": container["name"],
        "env": [each for name, each in last.items() if name and _is_known(each)],
        "securityContext": _only(container.get("securityContext", {}), *_USER, "privileged"),
        "volumeMounts": [_mount(each) for each in container.get("volumeMounts", ())],
    }
    if is_measured:
        kept["resources"] = _only(container.get("resources", {}), "limits", "requests")
        for bounds in kept["resources"].values():
            _require_quantities(bounds.values())
    return kept


def _is_known(variable: Document) -> bool:
    """Tell whether the manifest alone gives a variable its value."""
    match variable:
        case {"valueFrom": {"fieldRef": {"fieldPath": str(path)}}}:
            return bool(re.fullmatch(_METADATA, path))
        case {"valueFrom": _}:
            return False
    return isinstance(value := variable.get("value", ""), str) and "$" not in value


def _require_quantities(quantities: Iterable[object]) -> None:
    for each in quantities:
        require(values.amount(each) is not None, f"the quantity {each!r} is in an unusual form")


def _mount(mount: Document) -> Document:
    given = mount["mountPath"]
    require(given.startswith("/"), f"the mountPath {given} is not absolute")
    path = pods.landing(given)
    is_system = any(is_within(path, each) or is_within(each, path) for each in _SYSTEM)
    is_free = path == "/dev/shm" or not (is_system or path == "/var")
    require(is_free, f"a mount on {given} meets files that the container needs")
    _require_visible(path.removeprefix("/"), given)
    return {name: value for name, value in mount.items() if value != ""}


def _require_visible(path: str, given: str) -> None:
    """Names that start with two dots are a writer's own, and are not looked at."""
    names = path.split("/")
    is_plain = all(not n.startswith("..") and len(n.encode()) <= _LONGEST_NAME for n in names)
    require(is_plain and path != ".", f"the path {given} has a name that no file can have")
    require(len(names) < _DEEPEST, f"the path {given} is too deep")


def _volume(volume: Document) -> Document:
    name, kind = volume["name"], next((key for key in volume if key != "name"), "emptyDir")
    require(kind in _KINDS, f"volume {name} is of the kind `{kind}`, which is not modelled")
    source = dict(volume.get(kind, {}))
    if kind == "projected":
        source["sources"] = [each for each in source.get("sources", ()) if each]
    elif kind == "hostPath":
        require(source["path"].startswith("/"), f"the hostPath {source['path']} is not absolute")
        source["path"] = posixpath.normpath(f"/{source['path'].lstrip('/')}")
    elif kind == "emptyDir":
        require(source.get("medium", "") in ("", "Memory"), f"the `medium` of {name} is unknown")
        _require_quantities([limit := source.get("sizeLimit", 0)])
        is_tiny = 0 < (values.amount(limit) or 0) < _SMALLEST_LIMIT
        require(not is_tiny, f"the `sizeLimit` of {name} is less than a page")
    volume = {"name": name, kind: source}
    for inner, fields in pods.sources_of(volume) if kind in API_KINDS else ():
        require(inner in _SOURCES, f"volume {name} has the source `{inner}`, which is not modelled")
        for item in [fields] if "path" in fields else fields.get("items", ()):
            _require_visible(posixpath.normpath(item["path"]), item["path"])
            _require_quantities([item.get("resourceFieldRef", {}).get("divisor", 1)])
    return volume
