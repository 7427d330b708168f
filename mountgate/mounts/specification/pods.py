"""What a pod's manifest asks for. It is read here by itself, so that no default is shared with the
reference."""

import base64
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mountgate.kube.manifest.objects import Document
from mountgate.mounts.specification import values
from mountgate.node.kernel.mountinfo import is_beneath, is_within
from mountgate.node.observe.files import RegularFile
from mountgate.pods.payloads import Payload, granted

Objects = Mapping[tuple[str, str], Mapping[str, bytes]]
"""Values by key, for each kind and name of object."""

API_KINDS = ("secret", "configMap", "projected", "downwardAPI")


class Undefined(Exception):
    """Kubernetes does not say what comes of this, so nothing may be demanded."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Undefined(otherwise)


def require_label(value: str) -> None:
    is_valid = re.fullmatch(r"(?a)([^\W_]([\w.-]{0,61}[^\W_])?)?", value)
    require(is_valid, f"the API server refuses {value!r} as a label's value")


class MountModel(NamedTuple):
    volume: str
    path: str
    """Where it lands, in an image whose /var/run links to /run."""
    sub_path: str
    fields: Document

    @property
    def read_only(self) -> bool:
        return bool(self.fields.get("readOnly"))

    def in_volume(self, path: str) -> str:
        """Return the volume's own name for a path of the container. Its top has the empty name."""
        return f"{self.sub_path}{path.removeprefix(self.path)}".lstrip("/")


def landing(mount_path: str) -> str:
    path = posixpath.normpath(f"/{mount_path.lstrip('/')}")
    return path.removeprefix("/var") if is_within(path, "/var/run") else path


def _sub_path(fields: Document, container: Document, pod: Document) -> str:
    variables = {each["name"]: each for each in container.get("env", ())}

    def value(reference: re.Match[str]) -> str:
        variable = variables.get(reference[1], {})
        text: str = variable.get("value", "")
        if "valueFrom" in variable:
            path = variable["valueFrom"]["fieldRef"]["fieldPath"]
            text = values.of_field(pod["metadata"], path).decode()
        require(text, f"the manifest itself gives {reference[0]} of a subPathExpr no value")
        return text

    expanded = re.sub(r"\$\((\w+)\)", value, fields.get("subPathExpr", ""))
    require("$" not in expanded, f"the subPathExpr {expanded} has a `$` that is not modelled")
    given = fields.get("subPath") or expanded
    is_odd = given.startswith("/") or any(name.startswith("..") for name in given.split("/"))
    require(not is_odd, f"the subPath {given} names no file of its volume")
    path = posixpath.normpath(given)
    require(path != "." or not given, "the subPath `.` may or may not get updates")
    return path if given else ""


def mounts_of(container: Document, pod: Document) -> list[MountModel]:
    found = [
        MountModel(each["name"], landing(each["mountPath"]), _sub_path(each, container, pod), each)
        for each in container["volumeMounts"]
    ]
    require(len({mount.path for mount in found}) == len(found), "two mounts land on one path")
    return found


def security_of(container: Document, pod: Document) -> Document:
    """Return a container's user and groups, which are its pod's unless it has its own."""
    return {**pod["spec"].get("securityContext", {}), **container.get("securityContext", {})}


def nestings(mounts: list[MountModel]) -> Iterator[tuple[MountModel, MountModel]]:
    """Yield each mount that lies in another, after the nearest such."""
    for inner in mounts:
        if above := [outer for outer in mounts if is_beneath(inner.path, outer.path)]:
            yield max(above, key=lambda outer: len(outer.path)), inner


def kind_of(volume: Document) -> str:
    return next(key for key in volume if key != "name")


def sources_of(volume: Document) -> list[tuple[str, Document]]:
    """Return the kind and the fields of each source. Only a projected volume has several."""
    listed = volume["projected"]["sources"] if "projected" in volume else [volume]
    return [(kind_of(each), each[kind_of(each)]) for each in listed]


def sources_in(volumes: list[Document], *kinds: str) -> list[tuple[str, Document]]:
    return [pair for volume in volumes for pair in sources_of(volume) if pair[0] in kinds]


def object_of(kind: str, source: Document) -> tuple[str, str]:
    """Return the kind and the name of the object that a secret or configMap source names."""
    return kind[0].upper() + kind[1:], source.get("secretName") or source["name"]


def content_of(document: Document) -> dict[str, bytes]:
    is_secret = document["kind"] == "Secret"
    encoded, plain = ("data", "stringData") if is_secret else ("binaryData", "data")
    content = {key: base64.b64decode(text) for key, text in document.get(encoded, {}).items()}
    return content | {key: text.encode() for key, text in document.get(plain, {}).items()}


def _token(source: Document, mode: int, pod: Document) -> RegularFile:
    """A token is private wherever its readers are known: one user, or the fsGroup."""
    user, *others = {security_of(each, pod).get("runAsUser") for each in pod["spec"]["containers"]}
    owner = None if others else user
    is_private = owner is not None or "fsGroup" in pod["spec"].get("securityContext", {})
    token = values.token(source.get("audience", ""), pod["metadata"]["name"])
    return RegularFile(token, 0o600 if is_private else mode, owner or 0)


def _downward(item: Document, pod: Document) -> bytes:
    if "fieldRef" in item:
        return values.of_field(pod["metadata"], item["fieldRef"]["fieldPath"])
    reference = item["resourceFieldRef"]
    (container,) = (c for c in pod["spec"]["containers"] if c["name"] == reference["containerName"])
    return values.of_resource(container.get("resources", {}), reference)


def _files(
    kind: str, source: Document, mode: int, pod: Document, objects: Objects
) -> list[tuple[str, RegularFile]] | None:
    if kind == "serviceAccountToken":
        return [(source["path"], _token(source, mode, pod))]
    if kind == "downwardAPI":
        return [
            (item["path"], RegularFile(_downward(item, pod), item.get("mode", mode)))
            for item in source.get("items", ())
        ]
    content = objects.get(object_of(kind, source))
    items = source.get("items") or [{"key": key, "path": key} for key in content or ()]
    found = [
        (item["path"], RegularFile(content[item["key"]], item.get("mode", mode)))
        for item in items
        if content and item["key"] in content
    ]
    is_whole = content is not None and len(found) == len(items)
    return found if is_whole or source.get("optional") else None


def payload_of(volume: Document, pod: Document, objects: Objects) -> Payload | None:
    """Return what an API volume is to hold, or None if something that it requires is missing."""
    mode, files = volume[kind_of(volume)].get("defaultMode", 0o644), []
    named = [item["path"] for _, source in sources_of(volume) for item in source.get("items", ())]
    require(len({*named}) == len(named), "two items have one path")
    for kind, source in sources_of(volume):
        if (found := _files(kind, source, mode, pod, objects)) is None:
            return None
        files += [(posixpath.normpath(path), file) for path, file in found]
    paths = [path for path, _ in files]
    are_apart = all(sum(is_within(other, path) for other in paths) == 1 for path in paths)
    require(are_apart, "two sources claim one path")
    return granted(dict(files), pod["spec"].get("securityContext", {}).get("fsGroup"))
