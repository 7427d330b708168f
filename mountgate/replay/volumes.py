"""Stand-ins for a pod's volumes, and for the objects that fill them."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from mountgate.harness import config_map, secret
from mountgate.manifest import expected
from mountgate.manifest.inventory import Inventory, Source, Workload
from mountgate.manifest.located import Fields, Place
from mountgate.manifest.objects import Document

_FILES = ("File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice")
_KINDS = {"secret": "Secret", "configMap": "ConfigMap"}
_KEY = re.compile(r"\.?[-\w][-.\w]{0,251}", re.ASCII)


class Notice(NamedTuple):
    place: Place
    text: str


class Volumes:
    def __init__(self, inventory: Inventory, workload: Workload, scratch: str) -> None:
        self.specs: list[Document] = []
        self.notices: list[Notice] = []
        self._inventory, self._workload, self._scratch = inventory, workload, scratch
        self._sources: dict[tuple[str, str], Source] = {}
        self._absent: set[tuple[str, str]] = set()
        self._annotations: dict[str, bool] = {}
        """Whether each one changes in an update."""

    def add(self, volume: Fields, sub_paths: Sequence[str]) -> None:
        kind = next((key for key in volume if key != "name"), "emptyDir")
        source, spec = volume.section(kind), Document()
        if kind == "emptyDir":
            spec = {"medium": "Memory"} if source.get("medium") == "Memory" else {}
        elif kind in (*_KINDS, "downwardAPI", "projected"):
            projections = source.entries("sources") if kind == "projected" else [volume]
            sources = [
                self._projection(each, key) for each in projections for key in each if key != "name"
            ]
            self._supply(sub_paths, sources)
            spec = (
                {"sources": sources} if kind == "projected" else sources[0][kind]
            ) | source.only("defaultMode")
            if kind == "secret":
                spec["secretName"] = spec.pop("name")
        else:
            self.notices.append(
                Notice(volume.place, f"Volume {volume['name']} ({kind}) is a stand-in.")
            )
            is_file = kind == "hostPath" and source.get("type") in _FILES and not any(sub_paths)
            kind = "hostPath"
            spec = {
                "path": f"{self._scratch}/{volume['name']}",
                "type": "File" if is_file else "Directory",
            }
        self.specs.append({"name": volume["name"], kind: spec})

    def _projection(self, projection: Fields, kind: str) -> Document:
        source = projection.section(kind)
        items = [item.only("key", "path", "mode") for item in source.entries("items")]
        if kind == "downwardAPI":
            items = [item.only("path", "mode") for item in source.entries("items")]
            for item, original in zip(items, source.entries("items"), strict=True):
                annotation = f"mountgate.test/{len(self._annotations)}"
                # A name never changes, and a resource only with a resize.
                field = original.section("fieldRef").get("fieldPath", "")
                self._annotations[annotation] = "labels" in field or "annotations" in field
                item["fieldRef"] = {"fieldPath": f"metadata.annotations['{annotation}']"}
            return {kind: {"items": items}}
        if kind not in _KINDS:
            self.notices.append(Notice(source.place, f"The {kind} is a stand-in."))
            self._sources["Secret", "mountgate-token"] = Source(["token"])
            item = {"key": "token", "path": source.get("path", "token")}
            return {"secret": {"name": "mountgate-token", "items": [item]}}
        name = source.get("secretName") or source["name"]
        key = (_KINDS[kind], name)
        if found := self._inventory.find(*key, self._workload):
            self._sources[key] = found
        else:
            if key not in self._absent:
                self.notices.append(
                    Notice(
                        source.place,
                        f"{key[0]} {name} is not in the input, so it has stand-in content.",
                    )
                )
            self._absent.add(key)
            self._sources.setdefault(key, Source([])).keys.extend(item["key"] for item in items)
        return {kind: {"name": name, "items": items, "optional": bool(source.get("optional"))}}

    def _supply(self, sub_paths: Sequence[str], sources: list[Document]) -> None:
        """An object that is not in the input is taken to have the keys that subPaths name."""
        provided: set[str] = set()
        open_ended: list[Source] = []
        for kind, source in (pair for projection in sources for pair in projection.items()):
            provided |= {
                posixpath.normpath(item["path"]).partition("/")[0] for item in source["items"]
            }
            if kind in _KINDS and not source["items"]:
                key = (_KINDS[kind], source["name"])
                provided |= {*self._sources[key].keys}
                open_ended += [self._sources[key]] * (key in self._absent)
        if open_ended:
            wanted = {*map(posixpath.normpath, sub_paths)} - provided
            open_ended[0].keys.extend(sorted(filter(_KEY.fullmatch, wanted)))

    def contents(self, version: int) -> expected.Contents:
        """Each value is unique to its object, key and version, so that any mix-up shows."""
        return {
            (kind, name): {
                key: f"{number}.{index} v{0 if source.immutable else version}".encode()
                for index, key in enumerate(
                    source.keys or ["stand-in"] * ((kind, name) in self._absent)
                )
            }
            for number, ((kind, name), source) in enumerate(self._sources.items())
        }

    def objects(self, version: int) -> list[Document]:
        build = {"Secret": secret, "ConfigMap": config_map}
        return [
            build[kind](name, values) for (kind, name), values in self.contents(version).items()
        ]

    def annotations(self, version: int) -> dict[str, str]:
        return {name: f"{name} v{version * changes}" for name, changes in self._annotations.items()}
