"""A workload as a pod that is safe to run: its own mounts, and stand-ins for all the rest.

Nothing of the original is copied over but what shapes the volumes. So no command, image, host path
or secret value can reach the node.
"""

import posixpath
from collections.abc import Collection, Iterator

from mountgate.commands.replay.checks import mount_points
from mountgate.commands.replay.layout import WorkloadContainer, WorkloadLayout, WorkloadMount
from mountgate.commands.replay.volumes import OBJECT_KINDS, FileSource, Object, WorkloadVolume
from mountgate.harness import config_map, secret
from mountgate.kube.manifest.located import Location
from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel.mountinfo import is_within

_KERNEL = ("/dev", "/proc", "/sys")
_FIRST_ID = 1000


def is_left_out(mount: WorkloadMount) -> bool:
    """Tell whether a mount cannot be stood in for."""
    is_kernels = mount.volume.kind == "hostPath" and not mount.is_implicit
    is_kernels = is_kernels and any(is_within(mount.path, top) for top in _KERNEL)
    if mount.is_implicit and (outer := mount.container.outer(mount)):
        return is_left_out(outer)
    return is_kernels or (mount.sub_path is None and mount.volume.from_api)


def notices(layout: WorkloadLayout) -> Iterator[tuple[Location, str]]:
    for volume, mounts in layout.uses.items():
        if mounts[0].is_implicit:
            continue
        if not volume.from_api and volume.kind != "emptyDir":
            yield (
                volume.source.place,
                f"Volume {volume.name} ({volume.kind}) was replaced by a stand-in.",
            )
        for each, place in ((each.object, each.place) for each in volume.projections):
            if not each.source:
                yield (
                    place,
                    f"{each.kind} {each.name} is not in the input, so its content was made up.",
                )
            elif each.kind not in (*OBJECT_KINDS.values(), "downwardAPI"):
                yield place, f"The content of the {each.kind} was made up."
        for mount in filter(is_left_out, mounts):
            yield mount.place, f"The mount on {mount.path} was not replayed."


def _name(original: Object) -> str:
    """A reference may have a name that no object can."""
    return f"object-{original.number}"


def _annotation(field: Object) -> str:
    return f"mountgate.test/{field.number}"


def _projection(projection: FileSource) -> Document:
    original = projection.object
    items = [item.only("key", "path", "mode") for item in projection.items]
    if original.kind == "downwardAPI":
        reference = {"fieldPath": f"metadata.annotations['{_annotation(original)}']"}
        (item,) = (item.only("path", "mode") | {"fieldRef": reference} for item in projection.items)
        return {"downwardAPI": {"items": [item]}}
    source = {"name": _name(original), "items": items, "optional": projection.is_optional}
    return {"configMap" if original.kind == "ConfigMap" else "secret": source}


class StandIn:
    def __init__(
        self,
        layout: WorkloadLayout,
        without: Collection[WorkloadMount],
        scratch: str,
        has_ids: bool,
    ) -> None:
        """`has_ids` says that the node has users and groups other than root."""
        self.layout, self.has_ids, self._scratch = layout, has_ids, scratch
        self.mounts: dict[WorkloadContainer, list[WorkloadMount]] = {}
        for mount in layout.mounts():
            outer = mount.container.outer(mount) if mount.is_implicit else None
            if mount not in without and outer not in without and not is_left_out(mount):
                self.mounts.setdefault(mount.container, []).append(mount)
        self._volumes = [*dict.fromkeys(m.volume for own in self.mounts.values() for m in own)]
        self._objects = {each.object: None for v in self._volumes for each in v.projections}
        self._prepared = {
            outer.volume
            for outer, _ in mount_points.needing_one(layout)
            if mount_points.is_prepared(layout, outer)
        }
        self._ids: dict[object, int] = {0: 0}

    def _host_path(self, volume: WorkloadVolume) -> str | None:
        """What a claim or a host holds is unknown, and so is what an init container writes."""
        is_known = volume.from_api or (volume.kind == "emptyDir" and volume not in self._prepared)
        return None if is_known else f"{self._scratch}/{volume.name}"

    def _is_file(self, volume: WorkloadVolume) -> bool:
        return volume.is_host_file and not any(each.sub_path for each in self.layout.uses[volume])

    def host_entries(self) -> dict[str, bool]:
        """Return what the node must have, with the mount points in it: True for a directory."""
        entries = {
            path: not self._is_file(v) for v in self._volumes if (path := self._host_path(v))
        }
        for inner in (mount for own in self.mounts.values() for mount in own):
            outer = inner.container.outer(inner)
            if outer and entries.get(top := self._host_path(outer.volume) or ""):
                entries[posixpath.join(top, outer.in_volume(inner.path))] = not inner.is_file
        return dict(sorted(entries.items()))

    def _volume(self, volume: WorkloadVolume) -> Document:
        if path := self._host_path(volume):
            return {
                "hostPath": {"path": path, "type": "File" if self._is_file(volume) else "Directory"}
            }
        if volume.kind == "emptyDir":
            return {"emptyDir": {}}
        sources, mode = [*map(_projection, volume.projections)], volume.source.only("defaultMode")
        if volume.kind == "projected":
            return {"projected": {"sources": sources} | mode}
        if volume.kind == "downwardAPI":
            return {
                "downwardAPI": {"items": [s["downwardAPI"]["items"][0] for s in sources]} | mode
            }
        source = sources[0][volume.kind] | mode
        if volume.kind == "secret":
            source["secretName"] = source.pop("name")
        return {volume.kind: source}

    def _id(self, original: object) -> int:
        """Return a small id, which a user namespace has too. Only sameness and root matter."""
        return self._ids.setdefault(original, _FIRST_ID + len(self._ids))

    def _container(self, container: WorkloadContainer) -> Document:
        mounts = [
            {"name": mount.volume.name, "mountPath": mount.path, "subPath": mount.sub_path or ""}
            | mount.written.only("readOnly")
            for mount in self.mounts[container]
        ]
        ids = {"runAsUser": container.user, "runAsGroup": container.security.get("runAsGroup", 0)}
        security = {key: self._id(value) for key, value in ids.items() if self.has_ids}
        return {"name": container.name, "volumeMounts": mounts, "securityContext": security}

    def pod(self, version: int) -> Document:
        security, groups = self.layout.workload.spec.section("securityContext"), Document()
        if self.has_ids:
            groups = {key: self._id(value) for key, value in security.only("fsGroup").items()}
            groups["supplementalGroups"] = [
                self._id(n or 0) for n in security.listed("supplementalGroups")
            ]
        spec = {
            "containers": [*map(self._container, self.mounts)],
            "volumes": [{"name": volume.name} | self._volume(volume) for volume in self._volumes],
            "securityContext": groups,
        }
        fields = (each for each in self._objects if each.kind == "downwardAPI")
        annotations = {_annotation(each): each.value("field", version).decode() for each in fields}
        metadata = {"name": "replayed", "annotations": annotations}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def objects(self, version: int) -> list[Document]:
        return [
            (config_map if each.kind == "ConfigMap" else secret)(
                _name(each), {key: each.value(key, version) for key in each.keys}
            )
            for each in self._objects
            if each.kind != "downwardAPI"
        ]
