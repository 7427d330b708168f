"""What the API server would refuse, as far as volumes go."""

import base64
import re
from typing import Any, TypeVar

import msgspec

from mountgate.manifest.located import Fields, Place
from mountgate.manifest.objects import PodSpec

T = TypeVar("T")

MOST_MOUNTS = 2000

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_OBJECT_NAME = r"(?=.{1,253}\Z)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_KEY = r"(?!\.\.|\.\Z)[-._a-zA-Z0-9]{1,253}"
_FIELD = r"metadata\.(name|namespace|uid|(labels|annotations)(\['.+'\])?)"
_LARGEST_OBJECT = 1 << 20


def _hint(text: object) -> str:
    return " Is this an unrendered template?" if re.search(r"\{\{|\$\{", str(text)) else ""


def _require(owner: Fields, key: str, pattern: str, what: str) -> None:
    if key not in owner:
        raise owner.place.refusal(f"`{key}` is missing.")
    if not isinstance(value := owner[key], str) or not re.fullmatch(pattern, value):
        raise owner.at(key).refusal(f"{str(value)[:80]!r} is not a valid {what}.{_hint(value)}")


def _typed(fields: Fields, kind: type[T]) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        place = fields.place
        found: Any = fields
        for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
            place = found.at(key) if key else place
            found = found[key or int(index)]
            place = found.place if index and isinstance(found, Fields) else place
        if "<= 511" in cause:
            cause = "A mode is at most 0777. Without a leading 0 it is decimal: write 0644, or 420"
        raise place.refusal(
            f"{path.strip('.`') or 'spec'}: {cause}.{_hint(found) * isinstance(found, str)}"
        ) from None


def _relative_path(owner: Fields, key: str, *, is_item: bool) -> None:
    if not isinstance(path := owner.get(key, ""), str):
        raise owner.at(key).refusal(f"`{key}` must be a string.")
    parts = path.split("/")
    faults = {
        "is an unrendered template": "{{" in path,
        "must be relative": path.startswith("/"),
        "must not contain `..`": ".." in parts,
        "must not contain NUL": "\0" in path,
        "must name a file": is_item and not {*parts} - {"", "."},
        "must not start with `..`": is_item and path.startswith(".."),
        "is longer than 4096 bytes": len(path.encode()) > 4096,
        "has a component of over 255 bytes": any(len(part.encode()) > 255 for part in parts),
    }
    for fault in (fault for fault, holds in faults.items() if holds):
        raise owner.at(key).refusal(f"The {key} {path[:80]!r} {fault}.")


def _projection(projection: Fields, secret_name: str) -> None:
    for kind, name in {"secret": secret_name, "configMap": "name", "downwardAPI": ""}.items():
        if kind not in projection:
            continue
        source = projection.section(kind)
        if name:
            _require(source, name, _OBJECT_NAME, f"{kind} name")
        for item in source.entries("items"):
            _relative_path(item, "path", is_item=True)
            if name:
                _require(item, "key", _KEY, "key")
            elif "resourceFieldRef" not in item:
                _require(item.section("fieldRef"), "fieldPath", _FIELD, "field for a volume")


def _volume(volume: Fields) -> None:
    _require(volume, "name", _LABEL, "volume name")
    if len(sources := [key for key in volume if key != "name"]) > 1:
        raise volume.place.refusal(
            f"Volume {volume['name']} may have one source, and has {' and '.join(sources)}."
        )
    _projection(volume, "secretName")
    named: set[str] = set()
    for projection in volume.section("projected").entries("sources"):
        _projection(projection, "name")
        for source in map(projection.section, projection):
            for item in [source] if "path" in source else source.entries("items"):
                _relative_path(item, "path", is_item=True)
                if item["path"] in named:
                    raise item.at("path").refusal(f"Two sources have the path {item['path']!r}.")
                named.add(item["path"])
    if ".." in volume.section("hostPath").get("path", "").split("/"):
        raise volume.at("hostPath").refusal("A hostPath must not contain `..`.")


def _unique(entries: list[Fields], key: str, what: str) -> None:
    seen = set()
    for entry in entries:
        if entry[key] in seen:
            raise entry.at(key).refusal(f"The {what} {entry[key]!r} is used twice.")
        seen.add(entry[key])


def _mount(mount: Fields, volumes: list[str]) -> None:
    if mount["name"] not in volumes:
        known = f"The pod has {', '.join(volumes[:20])}" if volumes else "The pod has none"
        raise mount.at("name").refusal(
            f"No volume is named {mount['name']!r}. {known}.{_hint(mount['name'])}"
        )
    _require(mount, "mountPath", r"(?s)(?!.*\{\{)[^\0]{1,4096}", "mountPath")
    if mount.get("subPath") and mount.get("subPathExpr"):
        raise mount.place.refusal("A mount may have subPath or subPathExpr, not both.")
    for key in ("subPath", "subPathExpr"):
        _relative_path(mount, key, is_item=False)


def pod_spec(spec: Fields, claims: list[str]) -> None:
    """`claims` are the volumes that a StatefulSet adds."""
    _typed(spec, PodSpec)
    for volume in (volumes := spec.entries("volumes")):
        _volume(volume)
    _unique(volumes, "name", "volume name")
    names = [*(volume["name"] for volume in volumes), *claims]
    containers = [*spec.entries("initContainers"), *spec.entries("containers")]
    if sum(len(container.entries("volumeMounts")) for container in containers) > MOST_MOUNTS:
        raise spec.place.refusal(f"This pod has more than {MOST_MOUNTS} mounts.")
    for container in containers:
        _require(container, "name", _LABEL, "container name")
        for mount in container.entries("volumeMounts"):
            _mount(mount, names)
        _unique(container.entries("volumeMounts"), "mountPath", "mountPath")
    _unique(containers, "name", "container name")


def _size(value: object, is_encoded: bool, key: str, place: Place) -> int:
    if not isinstance(value, str):
        raise place.refusal(f"The value of {key} must be a string. Quote it.")
    try:
        return len(
            base64.b64decode(re.sub("[\r\n]", "", value), validate=True)
            if is_encoded
            else value.encode()
        )
    except ValueError:
        hint = _hint(value) or " Plain text goes in a Secret's stringData, or a ConfigMap's data."
        raise place.refusal(f"The value of {key} is not valid base64.{hint}") from None


def keys_of(source: Fields) -> list[str]:
    """The keys of a Secret or a ConfigMap. Its values are checked here, and go no further."""
    is_secret = source["kind"] == "Secret"
    sections = (
        {"data": True, "stringData": False} if is_secret else {"data": False, "binaryData": True}
    )
    sizes = {}
    for section, is_encoded in sections.items():
        values = source.section(section)
        for key, place in values.places.items():
            # What looks like a key in a secret may be a value that was indented wrongly.
            if not re.fullmatch(_KEY, key):
                raise place.refusal(
                    "A key may have only letters, digits, `-`, `_` and `.`, and no `..` first."
                )
            sizes[key] = _size(values.get(key, ""), is_encoded, key, place)
    if sum(sizes.values()) > _LARGEST_OBJECT:
        raise source.place.refusal(f"The values of this {source['kind']} total more than 1 MiB.")
    return list(sizes)


def claim_name(template: Fields) -> str:
    _require(metadata := template.section("metadata"), "name", _LABEL, "volume name")
    return str(metadata["name"])
