"""Mounts that work, but are probably not what their author meant."""

import posixpath
from collections.abc import Iterator

from mountgate.commands.replay import advice, paths, variables
from mountgate.commands.replay.checks import image_types
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadLayout, WorkloadMount
from mountgate.node.kernel.mountinfo import is_beneath


def _named_beneath(mount: WorkloadMount) -> str | None:
    named = mount.container.commands.mentioned
    return min((path for path in named if is_beneath(path, mount.path)), default=None)


def _of_file(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    path = mount.path
    if named := _named_beneath(mount):
        reason = f"yet the container uses {named}, as if it were a directory"
    elif mount.container.image.files is None and mount.written["mountPath"].endswith(("/", ".d")):
        reason = "and the container cannot start if its image has a directory there"
    else:
        return
    message = f"The subPath makes {path} a file, {reason}."
    yield mount.fault("directory-is-file", message, advice.NAME_THE_FILE)


def _of_whole_volume(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    name, remedy = posixpath.basename(mount.path), image_types.add_sub_path(mount)
    is_only_key = [*mount.volume.files] == [name]
    is_file_name = paths.looks_like_a_file(name)
    is_file_name |= is_only_key and ("." in name[1:] or name.endswith("file"))
    message = f"With no `subPath`, {mount.path} is a directory."
    if is_file_name and not _named_beneath(mount):
        yield mount.fault("file-is-directory", message, remedy)
    elif is_only_key and mount.container.image.files is None and not is_file_name:
        message += " It is named like its only key, so the image may have a file there."
        message += " The container then cannot start."
        yield mount.fault("file-is-directory", message, remedy)


def _of_empty_dir(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    writers = [each for each in mount.earlier_writers() if each.sub_path != mount.sub_path]
    is_made = mount.layout.workload.is_custom or (mount.sub_path and writers)
    if paths.looks_like_a_file(mount.path) and not is_made and not _named_beneath(mount):
        message = f"{mount.path} is an empty directory, since nothing has written such a file."
        yield mount.fault("file-is-directory", message, advice.WRITE_FIRST)


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for mount in layout.mounts:
        if any(variables.REFERENCE.findall(literal := mount.written.get("subPath", ""))):
            message = (
                f"The subPath {literal!r:.80} is used literally: its variable is not expanded."
            )
            yield mount.fault("subpath-literal", message, advice.USE_EXPRESSION)
        if mount.in_image or mount.is_implicit:
            continue  # The node will show whether the types agree.
        if mount.volume.kind == "emptyDir":
            yield from _of_empty_dir(mount)
        elif mount.volume.from_api and mount.is_file:
            yield from _of_file(mount)
        elif mount.volume.from_api and mount.sub_path == "":
            yield from _of_whole_volume(mount)
