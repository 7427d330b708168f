"""What each volume of a pod is to hold, as far as the input tells."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from mountgate.kube.manifest import published, sources, validate
from mountgate.kube.manifest.claims import Claim
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.objects import Document
from mountgate.kube.manifest.sources import SourceObject
from mountgate.kube.manifest.workloads import Workload

MOST_FILES = 100_000

OBJECT_KINDS = {"secret": "Secret", "configMap": "ConfigMap"}
_FROM_API = (*OBJECT_KINDS, "downwardAPI", "projected")
_HOST_FILES = ("File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice")
_DEFAULT_MODE = 0o644


class Object:
    """What files come from: a Secret or a ConfigMap, or else one field or token."""

    def __init__(self, kind: str, name: str, number: int, source: SourceObject | None) -> None:
        """`source` is None if it is not in the input."""
        self.kind, self.name, self.number, self.source = kind, name, number, source
        self.is_secret_or_config_map = kind in OBJECT_KINDS.values()
        self.is_open = source is None or source.is_open
        self.keys = dict.fromkeys(source.keys if source else ())
        """Those that it has, and those that it is taken to have."""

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

    @property
    def text(self) -> str:
        """Its content, if it is a ConfigMap's."""
        return self.object.source.texts.get(self.key, "") if self.object.source else ""


class FileSource(NamedTuple):
    """One source of a volume's files. With no items, each key is one."""

    object: Object
    items: Sequence[Document]
    is_optional: bool
    place: Location


class WorkloadVolume:
    def __init__(self, name: str, kind: str, source: Fields) -> None:
        self.name, self.kind, self.source = name, kind, source
        self.from_api = kind in _FROM_API
        self.is_read_only: bool = self.from_api or kind == "image" or source.get("readOnly", False)
        self.is_host_file = kind == "hostPath" and source.get("type") in _HOST_FILES
        self.default_mode: int = source.get("defaultMode", _DEFAULT_MODE)
        self.projections: list[FileSource] = []
        self.claim: Claim | None = None
        """Its claim, if the input has that."""

    @property
    def has_owners(self) -> bool:
        """Tell whether it gives its files to a user, which the node cannot do."""
        holder = Fields(self.source.place)
        holder[self.kind] = self.source
        newer = published.newer_fields(holder, "Volume")
        return any(name in ("user", "defaultUser") for name, _ in newer)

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
        files: list[WorkloadFile] = []
        for each in self.projections:
            found, mode = each.object, self.default_mode
            if not each.items:
                files += (WorkloadFile(key, mode, found, key) for key in found.keys)
            for item in each.items:
                if item["key"] in found.keys or not each.is_optional:
                    path = posixpath.normpath(item["path"])
                    files.append(WorkloadFile(path, item.get("mode", mode), found, item["key"]))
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


class Volumes:
    """The volumes of one pod. Each is worked out when a mount first asks for it."""

    def __init__(self, workload: Workload, inventory: Inventory) -> None:
        self._objects: dict[tuple[str, str], Object] = {}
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
            source = Fields(self._workload.spec.place)
            source.update(fields)
            volume = self._known[name] = WorkloadVolume(name, kind, source)
            if volume.from_api:
                volume.projections += self._projections("serviceAccountToken", source)
        return self._known[name]

    def _volume(self, name: str) -> WorkloadVolume:
        if (claim := self._workload.claims.get(name)) is not None:
            volume = WorkloadVolume(name, "volumeClaimTemplate", claim)
            volume.claim = Claim.of(claim, claim) if claim else None
            return volume
        written = self._written[name]
        kind = validate.kind_of(written)
        volume = WorkloadVolume(name, kind, written.section(kind))
        if kind == "persistentVolumeClaim":
            volume.claim = self._inventory.claim(volume.source["claimName"], self._workload)
        elif template := volume.source.peek("volumeClaimTemplate"):
            volume.claim = Claim.of(template, template.peek("spec"))
        elif volume.from_api:
            for holder in volume.source.entries("sources") if kind == "projected" else [written]:
                for key in holder.keys() - {"name"}:
                    volume.projections += self._projections(key, holder[key])
        return volume

    def _object(self, kind: str, name: str, source: SourceObject | None) -> Object:
        found = self._objects[kind, name] = Object(kind, name, len(self._objects), source)
        self._keys += len(found.keys)
        if self._keys > 2 * MOST_FILES:
            cause = f"This pod's objects have more than {2 * MOST_FILES:,} keys."
            raise self._workload.spec.place.refusal(cause)
        return found

    def _projections(self, kind: str, source: Fields) -> Iterator[FileSource]:
        items = source.entries("items")
        if kind in OBJECT_KINDS:
            key = OBJECT_KINDS[kind], source.get("secretName") or source["name"]
            if not (found := self._objects.get(key)):
                found = self._object(*key, self._inventory.find(*key, self._workload))
            found.assume(item["key"] for item in items)
            yield FileSource(found, items, source.get("optional", False), source.place)
        elif kind == "downwardAPI":
            yield from map(self._field, items)
        else:
            token = self._object(kind, str(len(self._objects)), SourceObject(["token"]))
            files = [{"key": "token", "path": path} for path in validate.own_paths(source)]
            yield FileSource(token, files, False, source.place)

    def _field(self, item: Fields) -> FileSource:
        """A name never changes, and a resource only with a resize."""
        path = item.section("fieldRef").get("fieldPath", "")
        source = SourceObject(["field"], immutable=not ("labels" in path or "annotations" in path))
        found = self._object("downwardAPI", str(len(self._objects)), source)
        return FileSource(found, [item.only("path", "mode") | {"key": "field"}], False, item.place)
