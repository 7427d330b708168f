"""What each volume of a pod is to hold, as far as the input tells."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from mountgate.kube.manifest import sources, validate
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.sources import SourceObject
from mountgate.kube.manifest.workloads import Workload

MOST_FILES = 100_000

OBJECT_KINDS = {"secret": "Secret", "configMap": "ConfigMap"}
_FROM_API = (*OBJECT_KINDS, "downwardAPI", "projected")
_HOST_FILES = ("File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice")
_DEFAULT_MODE = 0o644


@dataclass(eq=False)
class Object:
    """What files come from: a Secret or a ConfigMap, or else one field or token."""

    kind: str
    name: str
    number: int
    source: SourceObject | None
    """None if it is not in the input."""
    keys: dict[str, None]
    """Those that it has, and those that it is taken to have."""

    @property
    def title(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def is_open(self) -> bool:
        return self.source is None or self.source.is_open

    def assume(self, keys: Iterable[str]) -> None:
        """What is unknown is taken to be as the pod expects it."""
        if self.is_open:
            self.keys |= dict.fromkeys(filter(sources.KEY.fullmatch, keys))

    def value(self, key: str, version: int) -> bytes:
        """Each is unique to its object, key and version, so that any mix-up shows."""
        is_fixed = self.source and self.source.immutable
        return f"{self.number} {key} v{0 if is_fixed else version}".encode()


class WorkloadFile(NamedTuple):
    path: str
    """In its volume."""
    mode: int
    object: Object
    key: str
    place: Location


class FileSource(NamedTuple):
    """One source of a volume's files. With no items, each key is one."""

    object: Object
    items: list[Fields]
    is_optional: bool
    place: Location


@dataclass(eq=False)
class WorkloadVolume:
    name: str
    kind: str
    source: Fields
    projections: list[FileSource] = field(default_factory=list)

    @property
    def from_api(self) -> bool:
        return self.kind in _FROM_API

    @property
    def is_read_only(self) -> bool:
        return self.from_api or self.kind == "image" or self.source.get("readOnly", False)

    @property
    def is_host_file(self) -> bool:
        return self.kind == "hostPath" and self.source.get("type") in _HOST_FILES

    @property
    def default_mode(self) -> int:
        return int(self.source.get("defaultMode", _DEFAULT_MODE))

    @property
    def open_ended(self) -> Object | None:
        """Return an object that may bring files which the input does not name."""
        found = (each.object for each in self.projections if not each.items)
        return next((each for each in found if each.is_open), None)

    def expect(self, sub_paths: Iterable[str]) -> None:
        if unknown := self.open_ended:
            paths = (item["path"] for each in self.projections for item in each.items)
            named = {posixpath.normpath(path).partition("/")[0] for path in paths}
            named.update(*(each.object.keys for each in self.projections if not each.items))
            unknown.assume(sorted({*sub_paths} - named))
            if not unknown.keys:
                unknown.assume(["stand-in"])

    @cached_property
    def asked(self) -> list[WorkloadFile]:
        """A path comes twice if two sources have it. A required key may be lacking."""
        files, mode = list[WorkloadFile](), self.default_mode
        for each in self.projections:
            if not each.items:
                files += (
                    WorkloadFile(key, mode, each.object, key, each.place)
                    for key in each.object.keys
                )
            files += (
                WorkloadFile(
                    posixpath.normpath(i["path"]),
                    i.get("mode", mode),
                    each.object,
                    i["key"],
                    i.place,
                )
                for i in each.items
                if i["key"] in each.object.keys or not each.is_optional
            )
            if len(files) > MOST_FILES:
                raise each.place.refusal(f"This pod mounts more than {MOST_FILES:,} files.")
        return files

    @cached_property
    def files(self) -> dict[str, WorkloadFile]:
        return {file.path: file for file in self.asked}

    @cached_property
    def directories(self) -> set[str]:
        found = {""}
        for path in self.files:
            while (path := posixpath.dirname(path)) not in found:
                found.add(path)
        return found


def _item(path: str, key: str, model: Fields) -> Fields:
    item = Fields(model.place)
    item.update(model.only("mode"), path=path, key=key)
    return item


class Volumes:
    """The volumes of one pod. Each is worked out when a mount first asks for it."""

    def __init__(self, workload: Workload, inventory: Inventory) -> None:
        self.objects: dict[tuple[str, str], Object] = {}
        self._workload, self._inventory = workload, inventory
        self._written = {each["name"]: each for each in workload.spec.entries("volumes")}
        self._known: dict[str, WorkloadVolume] = {}
        self._keys = 0

    def __getitem__(self, name: str) -> WorkloadVolume:
        if name not in self._known:
            self._known[name] = self._volume(name)
        return self._known[name]

    def invented(self, name: str, kind: str, **fields: object) -> WorkloadVolume:
        """Return one that Kubernetes adds."""
        if name not in self._known:
            volume = self._known[name] = WorkloadVolume(
                name, kind, Fields(self._workload.spec.place)
            )
            volume.source.update(fields)
            if volume.from_api:
                volume.projections = [*self._projections("serviceAccountToken", volume.source)]
        return self._known[name]

    def _volume(self, name: str) -> WorkloadVolume:
        if (claim := self._workload.claims.get(name)) is not None:
            return WorkloadVolume(name, "volumeClaimTemplate", claim)
        written = self._written[name]
        kind = validate.kind_of(written)
        volume = WorkloadVolume(name, kind, written.section(kind))
        if volume.from_api:
            for holder in volume.source.entries("sources") if kind == "projected" else [written]:
                for key in holder.keys() - {"name"}:
                    volume.projections += self._projections(key, holder[key])
        return volume

    def _object(self, kind: str, name: str, source: SourceObject | None) -> Object:
        keys = dict.fromkeys(source.keys if source else ())
        self._keys += len(keys)
        if self._keys > 2 * MOST_FILES:
            cause = f"This pod's objects have more than {2 * MOST_FILES:,} keys."
            raise self._workload.spec.place.refusal(cause)
        self.objects[kind, name] = Object(kind, name, len(self.objects), source, keys)
        return self.objects[kind, name]

    def _projections(self, kind: str, source: Fields) -> Iterable[FileSource]:
        items = source.entries("items")
        if kind in OBJECT_KINDS:
            key = OBJECT_KINDS[kind], source.get("secretName") or source["name"]
            found = self.objects.get(key) or self._object(
                *key, self._inventory.find(*key, self._workload)
            )
            found.assume(item["key"] for item in items)
            return [FileSource(found, items, source.get("optional", False), source.place)]
        if kind == "downwardAPI":
            return [self._field(item) for item in items]
        items = [_item(path, "token", source) for path in validate.own_paths(source)]
        token = self._object(kind, str(len(self.objects)), SourceObject(["token"]))
        return [FileSource(token, items, False, source.place)] if items else []

    def _field(self, item: Fields) -> FileSource:
        """A name never changes, and a resource only with a resize."""
        path = item.section("fieldRef").get("fieldPath", "")
        source = SourceObject(["field"], immutable=not ("labels" in path or "annotations" in path))
        found = self._object("downwardAPI", str(len(self.objects)), source)
        return FileSource(found, [_item(item["path"], "field", item)], False, item.place)
