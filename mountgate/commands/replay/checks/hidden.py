"""Files of the image that a mount hides."""

import posixpath
import re
import stat
from collections.abc import Iterator

from mountgate.commands.replay import advice
from mountgate.commands.replay.checks import programs
from mountgate.commands.replay.commands import path_of
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.images.files import ImageFiles
from mountgate.commands.replay.layout import WorkloadLayout, WorkloadMount
from mountgate.commands.replay.paths import paths_in
from mountgate.node.kernel.mountinfo import is_within
from mountgate.text import first_of

_NEEDED = (
    *("/bin", "/sbin", "/lib", "/lib64", "/usr", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64"),
    *("/root", "/var", "/var/lib"),
)
"""What every image is taken to have files in."""
_SCRATCH = ("/run", "/tmp", "/var/cache", "/var/log", "/var/run", "/var/tmp")


def _hidden(mount: WorkloadMount, files: ImageFiles) -> list[str]:
    """Return the files beneath it that no mount has one of its own for."""
    container = mount.container
    return [
        path
        for path in files.beneath(mount.point)
        if not files[path].is_directory
        and container.holder(path) is mount
        and (mount.look(path) == "absent" or not mount.volume.from_api)
    ]


def _named(mount: WorkloadMount, hidden: list[str]) -> list[str]:
    """A file of settings may name its neighbours without their directory."""
    container = mount.container
    texts = [re.sub(r"(?m)^[ \t]*#.*", "", text) for text in container.configuration]
    named = {*map(container.real, paths_in(texts) | container.commands.mentioned)}
    if mount.volume.from_api:
        words = re.findall(r"(?<![\w./-])[\w/-]+[._][\w.]+", "\n".join(texts))
        named |= {f"{mount.point}/{word}" for word in words}
    return sorted((named - container.commands.tested).intersection(hidden))


def _starts_empty(mount: WorkloadMount) -> bool:
    container, volume = mount.container, mount.volume
    written = (path_of(word, run) for run in container.commands.runs for word in run.changed)
    is_filled = any(path and container.holder(path) is mount for path in written)
    is_new = volume.kind == "emptyDir" or bool(volume.claim and volume.claim.is_new)
    return is_new and not (is_filled or mount.earlier_writers() or mount.layout.workload.is_custom)


def _of_mount(mount: WorkloadMount, files: ImageFiles) -> Iterator[WorkloadFault]:
    is_api = mount.volume.from_api
    if not (is_api or _starts_empty(mount)) or not (hidden := _hidden(mount, files)):
        return
    container = mount.container
    vital = (programs.program_of(container, run) for run in container.commands.runs if run.is_vital)
    if not mount.volume.claim and {*map(container.real, filter(None, vital))} & {*hidden}:
        return  # That its command is missing says more.
    remedy = advice.SINGLE_FILES if is_api else advice.COPY_IN
    if named := _named(mount, hidden):
        message = f"The volume hides {first_of(named)} of the image, which the container names."
    else:
        # A volume of settings is meant to replace the image's, but hardly its programs.
        least = stat.S_IXUSR if is_api and mount.path not in _NEEDED else stat.S_IRUSR
        hidden = [
            path
            for path in hidden
            if files[path].mode & least and files[path].size and posixpath.basename(path)[0] != "."
        ]
        if not hidden or any(is_within(mount.point, top) for top in _SCRATCH):
            return
        message = f"The volume hides the image's files in {mount.path}: {first_of(hidden)}."
    yield mount.fault("directory-hidden", message, remedy)


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for mount in layout.mounts:
        if (files := mount.container.image.files) is not None:
            yield from _of_mount(mount, files) if mount.in_image else ()
        elif mount.volume.from_api and mount.sub_path == "" and mount.path in _NEEDED:
            message = f"The volume hides all that the image has in {mount.path}, and is read-only."
            yield mount.fault("directory-hidden", message, advice.SINGLE_FILES)
