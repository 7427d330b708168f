"""A workload as a pod that is safe to run: its own mounts, and stand-ins for all the rest.

Nothing of the original is copied over but what shapes the volumes. So no command, image, host path
or secret value can reach the node.
"""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence

from mountgate.commands.replay.checks import image_types, mount_points
from mountgate.commands.replay.images.image import ContainerImage
from mountgate.commands.replay.layout import WorkloadContainer, WorkloadLayout, WorkloadMount
from mountgate.commands.replay.paths import is_of_the_runtime
from mountgate.commands.replay.volumes import FileSource, Object, WorkloadVolume
from mountgate.harness import config_map, secret
from mountgate.kube.manifest.located import Location
from mountgate.kube.manifest.objects import Document

_FIRST_ID = 1000
_NOT_REPLAYED = {"mountPropagation", "recursiveReadOnly", "sizeLimit"}


def _is_left_out(mount: WorkloadMount) -> bool:
    """Tell whether a mount cannot be stood in for."""
    if mount.is_implicit:
        return bool(mount.outer and _is_left_out(mount.outer))
    is_linked_in = mount.point != mount.path or mount.volume.kind == "hostPath"
    if (is_linked_in and is_of_the_runtime(mount.point)) or image_types.is_beyond_the_node(mount):
        return True
    return mount.sub_path is None and mount.volume.from_api


def possible(layout: WorkloadLayout, without: Collection[WorkloadMount]) -> list[WorkloadMount]:
    """Return the mounts to replay. One that Kubernetes adds goes with the mount that it is in."""
    rest = (mount for mount in layout.mounts if mount not in without and not _is_left_out(mount))
    return [mount for mount in rest if not (mount.is_implicit and mount.outer in without)]


def notices(layout: WorkloadLayout) -> Iterator[tuple[Location, str]]:
    for volume, mounts in layout.uses.items():
        if mounts[0].is_implicit:
            continue
        if not volume.from_api and volume.kind != "emptyDir":
            words = f"Volume {volume.name} ({volume.kind}) was replaced by a stand-in."
            yield volume.source.place, words
        for each in volume.projections:
            kind, name = each.object.kind, each.object.name
            if not each.object.source:
                yield each.place, f"{kind} {name} is not in the input, so its content was made up."
            elif not each.object.is_secret_or_config_map and kind != "downwardAPI":
                yield each.place, f"The content of the {kind} was made up."
        for mount in filter(_is_left_out, mounts):
            yield mount.place, f"The mount on {mount.path} was not replayed."
        for mount in mounts:
            for key in _NOT_REPLAYED & mount.written.keys():
                yield mount.written.at(key), f"`{key}` was not judged."
        for key in _NOT_REPLAYED & volume.source.keys():
            yield volume.source.at(key), f"`{key}` was not judged."


def _name(original: Object) -> str:
    """A reference may have a name that no object can."""
    return f"object-{original.number}"


def _annotation(field: Object) -> str:
    return f"mountgate.test/{field.number}"


def _projection(projection: FileSource) -> Document:
    original = projection.object
    items = [{key: item[key] for key in item.keys() - {"user"}} for item in projection.items]
    if original.kind == "downwardAPI":
        del items[0]["key"]
        items[0]["fieldRef"] = {"fieldPath": f"metadata.annotations['{_annotation(original)}']"}
        return {"downwardAPI": {"items": items}}
    source = {"name": _name(original), "items": items, "optional": projection.is_optional}
    return {"configMap" if original.kind == "ConfigMap" else "secret": source}


class StandIn:
    def __init__(
        self,
        mounts: Sequence[WorkloadMount],
        scratch: str,
        has_ids: bool,
        images: Mapping[ContainerImage, str],
    ) -> None:
        """`has_ids` says that the node has users and groups other than root. `images` are the
        names that it has for the outlines of the user's.
        """
        self._images = images
        self.mounts, self.layout = mounts, mounts[0].layout
        self.has_ids, self._scratch = has_ids, scratch
        self.containers: dict[WorkloadContainer, list[WorkloadMount]] = {}
        for mount in mounts:
            self.containers.setdefault(mount.container, []).append(mount)
        self._volumes = [*dict.fromkeys(mount.volume for mount in mounts)]
        self._objects = {each.object: None for v in self._volumes for each in v.projections}
        outers = (mount.outer for mount in self.layout.mounts if mount.outer)
        closed = filter(mount_points.makes_no_mount_point, outers)
        self._prepared = {outer.volume for outer in closed if mount_points.is_prepared(outer)}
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
        for inner in self.mounts:
            outer = inner.outer
            if outer and entries.get(top := self._host_path(outer.volume) or ""):
                entries[posixpath.join(top, outer.in_volume(inner.path))] = not inner.is_file
        return dict(sorted(entries.items()))

    def _volume(self, volume: WorkloadVolume) -> Document:
        if path := self._host_path(volume):
            kind = "File" if self._is_file(volume) else "Directory"
            return {"hostPath": {"path": path, "type": kind}}
        if volume.kind == "emptyDir":
            return {"emptyDir": {}}
        sources, mode = [*map(_projection, volume.projections)], volume.source.only("defaultMode")
        if volume.kind == "projected":
            return {"projected": {"sources": sources} | mode}
        if volume.kind == "downwardAPI":
            items = [source["downwardAPI"]["items"][0] for source in sources]
            return {"downwardAPI": {"items": items} | mode}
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
            for mount in self.containers[container]
        ]
        user = container.user
        ids = {"runAsUser": user.id, "runAsGroup": 0 if 0 in user.groups else user.group}
        security = {key: self._id(value) for key, value in ids.items() if self.has_ids}
        own = {"name": container.name, "image": self._images.get(container.image, "")}
        return own | {"volumeMounts": mounts, "securityContext": security}

    def pod(self, version: int) -> Document:
        security, groups = self.layout.workload.spec.section("securityContext"), Document()
        if self.has_ids:
            groups = {key: self._id(value) for key, value in security.only("fsGroup").items()}
            others = security.listed("supplementalGroups")
            groups["supplementalGroups"] = [self._id(group or 0) for group in others]
        spec = {
            "containers": [*map(self._container, self.containers)],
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
