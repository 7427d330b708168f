"""What a pod's manifest asks for. It is read here by itself, so that no default is shared with the
reference."""

import base64
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mountgate.kernel.mountinfo import is_beneath, is_within
from mountgate.spec.payloads import File, Payload, granted

Document = dict[str, Any]
Objects = Mapping[tuple[str, str], Mapping[str, bytes]]
"""Values by key, for each kind and name of object."""

API_KINDS = ("secret", "configMap", "projected", "downwardAPI")


class Undefined(Exception):
    """Kubernetes does not say what comes of this, so nothing may be demanded."""


class Mount(NamedTuple):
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


def mounts_of(container: Document, pod: Document) -> list[Mount]:
    variables = {
        each["name"]: each.get("value") or _field(pod, each["valueFrom"]["fieldRef"])
        for each in container.get("env", ())
    }
    found = []
    for fields in container["volumeMounts"]:
        path = posixpath.normpath(fields["mountPath"])
        path = path.removeprefix("/var") if is_within(path, "/var/run") else path
        expanded = re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], fields.get("subPathExpr", ""))
        found.append(Mount(fields["name"], path, fields.get("subPath", expanded), fields))
    if len({mount.path for mount in found}) < len(found):
        raise Undefined("two mounts land on one path")
    return found


def nestings(mounts: list[Mount]) -> Iterator[tuple[Mount, Mount]]:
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


def object_of(kind: str, source: Document) -> tuple[str, str]:
    """Return the kind and the name of the object that a secret or configMap source names."""
    return kind[0].upper() + kind[1:], source.get("secretName") or source["name"]


def content_of(document: Document) -> dict[str, bytes]:
    is_secret = document["kind"] == "Secret"
    encoded, plain = ("data", "stringData") if is_secret else ("binaryData", "data")
    content = {key: base64.b64decode(text) for key, text in document.get(encoded, {}).items()}
    return content | {key: text.encode() for key, text in document.get(plain, {}).items()}


def _field(pod: Document, reference: Document) -> str:
    name, _, key = reference["fieldPath"].removeprefix("metadata.").partition("['")
    value = pod["metadata"].get(name, {})
    if key:
        return str(value.get(key.removesuffix("']"), ""))
    if isinstance(value, dict):
        return "\n".join(f'{key}="{text}"' for key, text in sorted(value.items()))
    return str(value)


def _token(audiences: list[str], pod: str) -> bytes:
    return f"a token of pod {pod} for {' '.join(audiences)}".encode()


def meaning(data: bytes) -> bytes:
    """Return a file's bytes, or what they say if they are a token. Its bytes are the issuer's."""
    if match := re.fullmatch(rb"ey[\w-]+\.(ey[\w-]+)\.[\w-]*", data):
        try:
            claims = json.loads(base64.urlsafe_b64decode(match[1] + b"=="))
            audiences = claims["aud"]
            audiences = [audiences] if isinstance(audiences, str) else audiences
            return _token(audiences, claims["kubernetes.io"]["pod"]["name"])
        except (ValueError, LookupError, TypeError):
            return data
    return data


def _files(
    kind: str, source: Document, mode: int, pod: Document, objects: Objects
) -> list[tuple[str, File]] | None:
    if kind == "serviceAccountToken":
        security = pod["spec"].get("securityContext", {})
        mode = 0o600 if {"runAsUser", "fsGroup"} & security.keys() else mode
        token = _token([source["audience"]], pod["metadata"]["name"])
        return [(source["path"], File(token, mode, security.get("runAsUser", 0)))]
    if kind == "downwardAPI":
        return [
            (item["path"], File(_field(pod, item["fieldRef"]).encode(), item.get("mode", mode)))
            for item in source["items"]
        ]
    content = objects.get(object_of(kind, source))
    items = source.get("items") or [{"key": key, "path": key} for key in content or ()]
    found = [
        (item["path"], File(content[item["key"]], item.get("mode", mode)))
        for item in items
        if content and item["key"] in content
    ]
    is_whole = content is not None and len(found) == len(items)
    return found if is_whole or source.get("optional") else None


def payload_of(volume: Document, pod: Document, objects: Objects) -> Payload | None:
    """Return what an API volume is to hold, or None if something that it requires is missing."""
    mode, files = volume[kind_of(volume)].get("defaultMode", 0o644), []
    named = [item["path"] for _, source in sources_of(volume) for item in source.get("items", ())]
    if len({*named}) < len(named):
        raise Undefined("the API server refuses two items with one path")
    for kind, source in sources_of(volume):
        if (found := _files(kind, source, mode, pod, objects)) is None:
            return None
        files += found
    paths = [path for path, _ in files]
    if any(sum(is_within(other, path) for other in paths) > 1 for path in paths):
        raise Undefined("two sources claim one path")
    return granted(dict(files), pod["spec"].get("securityContext", {}).get("fsGroup"))
