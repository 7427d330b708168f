"""Mounts that work, but are probably not what their author meant."""

import posixpath
from collections.abc import Iterator

from mountgate.commands.replay import advice, paths, variables
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadLayout, WorkloadMount
from mountgate.node.kernel.mountinfo import is_beneath

_NEEDED = (
    *("/bin", "/sbin", "/lib", "/lib64", "/usr", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64"),
    *("/root", "/var", "/var/lib"),
)


def _named_beneath(mount: WorkloadMount) -> str | None:
    named = mount.container.commands.mentioned
    return min((path for path in named if is_beneath(path, mount.path)), default=None)


def _of_file(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    path = mount.path
    if named := _named_beneath(mount):
        reason = f"yet the container uses {named}, as if it were a directory"
    elif mount.written.get("mountPath", "").endswith("/") or path.endswith(".d"):
        reason = "and the container cannot start if its image has a directory there"
    else:
        return
    message = f"The subPath makes {path} a file, {reason}."
    yield mount.fault("directory-is-file", message, advice.NAME_THE_FILE)


def _of_whole_volume(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    (parent, name), files = posixpath.split(mount.path), mount.volume.files
    if mount.path in _NEEDED:
        message = f"The volume hides all that the image has in {mount.path}, and is read-only."
        yield mount.fault("directory-hidden", message, advice.SINGLE_FILES)
    is_only_key = [*files] == [name] and ("." in name[1:] or name.endswith("file"))
    if (is_only_key or paths.looks_like_a_file(name)) and not _named_beneath(mount):
        key = min(files) if len(files) == 1 and not mount.volume.open_ended else name
        message = f"With no `subPath`, {mount.path} is a directory."
        remedy = advice.ADD_SUBPATH.on(key=key, parent=parent)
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
        if mount.volume.kind == "emptyDir":
            yield from _of_empty_dir(mount)
        elif mount.volume.from_api and mount.is_file:
            yield from _of_file(mount)
        elif mount.volume.from_api and mount.sub_path == "":
            yield from _of_whole_volume(mount)
