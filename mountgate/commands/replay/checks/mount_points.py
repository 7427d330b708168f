"""Nested mounts whose fate depends on what a volume holds, which the input does not tell."""

import posixpath
from collections.abc import Iterator

from mountgate.commands.replay import advice, paths
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadContainer, WorkloadLayout, WorkloadMount

_ON_EVERY_NODE = (
    *("/dev", "/dev/shm", "/etc", "/etc/hosts", "/home", "/proc", "/run", "/sys", "/tmp", "/usr"),
    *("/var", "/var/lib", "/var/log", "/sys/fs/bpf", "/sys/fs/cgroup", "/sys/kernel/debug"),
)


def makes_no_mount_point(outer: WorkloadMount) -> bool:
    """Tell whether the mounts inside this one need their mount points to be there already."""
    return outer.is_read_only and not outer.volume.from_api


def is_prepared(mount: WorkloadMount) -> bool:
    """Tell whether an emptyDir may have been written to before a mount's container starts."""
    writers = mount.earlier_writers()
    return mount.layout.workload.is_custom or any(each.container.is_init for each in writers)


def _is_on_the_node(outer: WorkloadMount, inner: WorkloadMount) -> bool:
    if outer.volume.kind != "hostPath":
        return False
    point = paths.normal(f"{outer.volume.source['path']}/{outer.in_volume(inner.path)}")
    own = inner.volume.source.get("path") if inner.volume.kind == "hostPath" else None
    return paths.in_usual_image(point) in (
        *_ON_EVERY_NODE,
        own and paths.in_usual_image(paths.normal(own)),
    )


def _makers(outer: WorkloadMount, inner: WorkloadMount) -> Iterator[WorkloadMount]:
    """Yield the earlier mounts through which the mount point is made."""
    point = outer.in_volume(inner.path)
    for writer in outer.earlier_writers():
        container = writer.container
        nested = (each for each in container.mounts if each.outer is writer)
        made = [writer.sub_path, *(writer.in_volume(each.path) for each in nested)]
        if point in made or container.commands.has_word(posixpath.basename(point)):
            yield writer


def _of_read_only(outer: WorkloadMount, inner: WorkloadMount) -> Iterator[WorkloadFault]:
    makers, name = [*_makers(outer, inner)], outer.in_volume(inner.path)
    if _is_on_the_node(outer, inner) or any(each.container.is_init for each in makers):
        return
    if makers:
        maker = makers[0].container.name
        reason = f"It starts only because {maker} starts first, and makes {name}."
    elif outer.volume.kind == "emptyDir" and not is_prepared(outer):
        return  # The node will show it.
    else:
        holder = "image" if outer.volume.kind == "image" else "volume"
        reason = f"The container starts only if the {holder} already has {name}."
    remedy = advice.OVER_IMPLICIT if inner.is_implicit else advice.MAKE_MOUNT_POINT
    if outer.volume.kind == "image":
        remedy = advice.NESTED_OTHER
    remedy = remedy.on(outer=outer.path, inner=inner.path, name=name)
    message = f"{inner.path} is mounted inside the read-only {outer.path}. {reason}"
    yield inner.fault("mount-point-needed", message, remedy)


def _of_unknown_type(outer: WorkloadMount, inner: WorkloadMount) -> Iterator[WorkloadFault]:
    """In an API volume, the kubelet makes every mount point a directory."""
    volume = inner.volume
    is_unknown = inner.sub_path or (volume.kind == "hostPath" and not volume.source.get("type"))
    if not volume.from_api and is_unknown and paths.looks_like_a_file(inner.path):
        remedy = advice.NESTED_OTHER.on(outer=outer.path, inner=inner.path)
        remedy = remedy.unless(f"This happens only if {inner.path} is a file.")
        yield inner.cannot_start(f"no file can be mounted inside {outer.path}", remedy)


def _of_declared(container: WorkloadContainer) -> Iterator[WorkloadFault]:
    """A runtime mounts a volume on each VOLUME of the image, and the kubelet knows of none."""
    for path in container.image.volumes:
        outer = container.holder(path)
        if outer and outer.volume.from_api and outer.look(path) == "absent":
            message = (
                f"The image declares {path} as a VOLUME, and the read-only {outer.path} has no "
                "mount point for it. Under containerd the container cannot start."
            )
            remedy = advice.COVER_DECLARED.on(path=path)
            yield outer.fault("mount-point-needed", message, remedy, path)


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for container in layout.containers:
        yield from _of_declared(container)
    for inner in layout.mounts:
        if inner.outer and makes_no_mount_point(inner.outer):
            yield from _of_read_only(inner.outer, inner)
        elif inner.outer and inner.outer.volume.from_api:
            yield from _of_unknown_type(inner.outer, inner)
