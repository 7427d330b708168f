"""What a manifest asks a container to see. No built-in may use this: it is what judges them."""

import posixpath
from collections.abc import Iterator, Mapping

from mountgate.manifest.objects import Pod, Volume, VolumeMount

Contents = Mapping[tuple[str, str], Mapping[str, bytes]]
"""Values by key, for each kind and name of object."""


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _payload(volume: Volume, pod: Pod, contents: Contents) -> Iterator[tuple[str, bytes | None]]:
    for each in volume.projections:
        for field in each.downward_api.items if each.downward_api else ():
            annotation = field.field_ref.field_path.split("'")[1] if field.field_ref else ""
            yield field.path, pod.metadata.annotations[annotation].encode()
        if source := each.secret or each.config_map:
            values = contents["Secret" if each.secret else "ConfigMap", source.object_name]
            if not source.items:
                yield from values.items()
            for item in source.items:
                if item.key in values or not source.optional:
                    yield item.path, values.get(item.key)


def files(mount: VolumeMount, pod: Pod, contents: Contents) -> list[tuple[str, bytes | None]]:
    """The paths that one mount is to show, with their content: None for a key that is lacking.

    A path comes twice if two sources both have it. Downward API items must be single annotations.
    """
    (volume,) = (volume for volume in pod.spec.volumes if volume.name == mount.name)
    top = normal(mount.sub_path.removeprefix("..data")).rstrip("/")
    return [
        (normal(mount.mount_path + normal(path).removeprefix(top)), data)
        for path, data in _payload(volume, pod, contents)
        if f"{normal(path)}/".startswith(f"{top}/")
    ]
