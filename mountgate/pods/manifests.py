"""Read Kubernetes objects for scenarios from files, or build them for any kind of volume."""

import base64
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mountgate.errors import UsageError
from mountgate.kube.manifest import load
from mountgate.kube.manifest.objects import Document
from mountgate.locations import SUITE

OBJECT_KINDS = ("secret", "configMap", "projected")
"""The kinds whose keys can come and go. A downwardAPI volume's are fixed by its pod."""
KINDS = (*OBJECT_KINDS, "downwardAPI")
"""The kinds of volume that the node fills from the API."""

_ANNOTATION = "mountgate.test/{volume}.{number}"


def manifest(name: str) -> list[Document]:
    """Read the objects of a YAML or JSON file. Its `.yaml` or `.yml` may be left out.

    It is looked for beside the calling file, in `manifests/` there, and among mountgate's own.
    """
    beside = Path(sys._getframe(1).f_globals.get("__file__", "")).parent
    for directory in (beside, beside / "manifests", SUITE / "fixtures" / "manifests"):
        for path in (directory / f"{name}{suffix}" for suffix in (".yaml", ".yml", "")):
            if path.is_file():
                return list(load.documents(path.read_bytes(), path.name))
    raise UsageError(f"There is no manifest named {name!r} in {beside}.")


def _encoded(content: Mapping[str, bytes]) -> dict[str, str]:
    return {key: base64.b64encode(data).decode() for key, data in content.items()}


def secret(name: str, content: Mapping[str, bytes]) -> Document:
    """Build a Secret."""
    header = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
    return header | {"data": _encoded(content)}


def config_map(name: str, content: Mapping[str, bytes]) -> Document:
    """Build a ConfigMap. Values that are not ASCII go in `binaryData`."""
    text = {key: data.decode() for key, data in content.items() if data.isascii()}
    binary = _encoded({key: data for key, data in content.items() if key not in text})
    header = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    return header | {"data": text} | ({"binaryData": binary} if binary else {})


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@dataclass
class Volume:
    """A volume of any kind, together with what fills it. `content` None is a missing object."""

    kind: str
    """`secret`, `configMap`, `projected`, `downwardAPI`, `emptyDir` or `hostPath`."""
    content: Mapping[str, bytes] | None = None
    """Values by key."""
    name: str = "data"
    """Its name in the pod."""
    items: Mapping[str, str] = field(default_factory=dict)
    """Paths by key."""
    modes: Mapping[str, int] = field(default_factory=dict)
    """Modes by key."""
    default_mode: int | None = None
    """Its `defaultMode`."""
    optional: bool = False
    """Whether its object and keys may be missing."""
    object_name: str = ""
    """The name of its Secret or ConfigMap, if that is not its own."""
    host_path: str = ""
    """The directory behind a hostPath."""
    fields: Document = field(default_factory=dict)
    """Further fields of its source, such as an emptyDir's `medium` or a hostPath's `type`."""

    def at(
        self, path: str, sub_path: str | None = None, read_only: bool | None = None, **fields: str
    ) -> "VolumeMount":
        """Mount it on a path in the container, with any further fields of a volumeMount."""
        mount = _given(name=self.name, mountPath=path, subPath=sub_path, readOnly=read_only)
        return VolumeMount(self, mount | fields)

    def objects(self) -> list[Document]:
        """Return the Secret or ConfigMap that fills it, if there is one."""
        if self.kind not in OBJECT_KINDS or self.content is None:
            return []
        build = config_map if self.kind == "configMap" else secret
        return [build(self.object_name or self.name, self.content)]

    def annotations(self) -> dict[str, str]:
        """Return the pod's annotations that fill a downwardAPI volume, one for each key."""
        values = (self.content or {}).values() if self.kind == "downwardAPI" else ()
        return {
            _ANNOTATION.format(volume=self.name, number=number): data.decode()
            for number, data in enumerate(values)
        }

    def spec(self) -> Document:
        """Return its entry in a pod's `volumes`."""
        listed = self.items or self.modes or self.kind == "downwardAPI"
        paths = self.items or {key: key for key in self.content or ()}
        items = [_given(key=key, path=paths[key], mode=self.modes.get(key)) for key in paths]
        name, mode = self.object_name or self.name, _given(defaultMode=self.default_mode)
        reference = _given(items=items if listed else None, optional=self.optional)
        source: Document
        match self.kind:
            case "secret":
                source = {"secretName": name} | reference | mode
            case "configMap":
                source = {"name": name} | reference | mode
            case "projected":
                source = {"sources": [{"secret": {"name": name} | reference}]} | mode
            case "downwardAPI":
                annotations = dict(zip(self.content or (), self.annotations(), strict=True))
                for item in items:
                    field_path = f"metadata.annotations['{annotations[item.pop('key')]}']"
                    item["fieldRef"] = {"fieldPath": field_path}
                source = {"items": items} | mode
            case "hostPath":
                source = {"path": self.host_path, "type": "Directory"}
            case _:
                source = {}
        return {"name": self.name, self.kind: source | self.fields}


class VolumeMount(NamedTuple):
    """A volume, and one volumeMount of it."""

    volume: Volume
    mount: Document


def volumes_of(uses: Sequence[VolumeMount]) -> list[Volume]:
    return list({use.volume.name: use.volume for use in uses}.values())


def container(name: str, mounts: list[Document]) -> Document:
    """The API server lets only a privileged container have a Bidirectional mount."""
    shares = any(mount.get("mountPropagation") == "Bidirectional" for mount in mounts)
    security = {"securityContext": {"privileged": True}} if shares else {}
    return {"name": name, "volumeMounts": mounts} | security


def objects(
    *uses: VolumeMount, user: int | None = None, fs_group: int | None = None, name: str = "app"
) -> list[Document]:
    """Build a pod with one container that has these mounts, after the objects that fill them."""
    sources = [document for volume in volumes_of(uses) for document in volume.objects()]
    return [*sources, pod(name, uses, user, fs_group)]


def pod(name: str, uses: Sequence[VolumeMount], user: int | None, fs_group: int | None) -> Document:
    volumes = volumes_of(uses)
    annotations = {key: text for volume in volumes for key, text in volume.annotations().items()}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {
            "securityContext": _given(runAsUser=user, runAsGroup=user, fsGroup=fs_group),
            "containers": [container("main", [use.mount for use in uses])],
            "volumes": [volume.spec() for volume in volumes],
        },
    }
