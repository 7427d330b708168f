"""Mounts that the container's user cannot reach, or cannot write to."""

import posixpath
import stat
from collections.abc import Iterator

from mountgate.commands.replay import advice
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadLayout, WorkloadMount


def _of_way(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    container, user = mount.container, mount.container.user
    if (files := container.image.files) is None or mount.outer:
        return
    for path, file in files.on_the_way(posixpath.dirname(mount.path)).items():
        if file.is_directory and not file.allows(user.id, user.groups, stat.S_IXOTH):
            message = (
                f"The container's user ({user.id}) cannot reach {mount.path}, "
                f"since {path} has the mode {stat.S_IMODE(file.mode):04o} in the image."
            )
            yield mount.fault("unreadable", message, advice.OTHER_PATH)
            return


def _of_new_volume(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    container, volume = mount.container, mount.volume
    others = (each.container for each in mount.layout.uses[volume] if not each.is_read_only)
    if mount.is_read_only or any(each.user.id == 0 for each in others):  # Root may prepare it.
        return
    start = f"The container's user ({container.user.id}) cannot write to {mount.path}"
    is_created = volume.kind == "hostPath" and volume.source.get("type") == "DirectoryOrCreate"
    if is_created and container.is_lasting:
        message = f"{start} where the kubelet has to create it, since it then belongs to root."
        yield mount.fault("unwritable", message, advice.CHOWN_FIRST)
    elif volume.claim and volume.claim.is_new_disk and "fsGroup" not in container.security:
        message = f"{start}, since a new disk belongs to root."
        yield mount.fault("unwritable", message, advice.FS_GROUP)


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for mount in layout.mounts:
        user = mount.container.user
        if user.is_known and user.id and not (mount.is_implicit or layout.workload.is_custom):
            yield from _of_way(mount)
            yield from _of_new_volume(mount)
