"""A directory that is mounted on a file of the image, and the reverse.

Where the input tells a mount's type, the node shows what happens, and this only explains it.
"""

from collections.abc import Iterator

from mountgate.commands.replay import advice
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadLayout, WorkloadMount
from mountgate.commands.replay.paths import OF_THE_RUNTIME
from mountgate.node.kernel.mountinfo import is_beneath


def conflict(mount: WorkloadMount) -> WorkloadFault | None:
    """Return why the image keeps a mount from being made, if it does."""
    if (files := mount.container.image.files) is None or mount.outer:
        return None
    where = mount.path + (f", which leads to {mount.point}" if mount.point != mount.path else "")
    for path, file in files.on_the_way(mount.point, OF_THE_RUNTIME).items():
        if is_beneath(mount.point, path) and not file.is_directory:
            reason = f"nothing can be mounted on {where}, since {path} is a file in the image"
            return mount.cannot_start(reason, advice.OTHER_PATH)
    if not (found := mount.in_image) or found.is_directory != mount.is_file:
        return None
    if mount.is_file:
        reason = f"a file is mounted on {where}, where the image has a directory"
        is_guess = mount.sub_path and mount.volume.files[mount.sub_path].object.is_open
        doubt = f"This happens if the object has the key {mount.sub_path}." if is_guess else ""
        return mount.cannot_start(reason, advice.NAME_THE_FILE.unless(doubt))
    reason = f"a directory is mounted on {where}, where the image has a file"
    if not mount.volume.from_api:
        return mount.cannot_start(reason, advice.WRITE_FIRST)
    return mount.cannot_start(
        reason, advice.ABSENT_SUBPATH if mount.sub_path else add_sub_path(mount)
    )


def add_sub_path(mount: WorkloadMount) -> advice.Advice:
    (parent, _, name), files = mount.path.rpartition("/"), mount.volume.files
    key = min(files) if len(files) == 1 and not mount.volume.open_ended else name
    return advice.ADD_SUBPATH.on(key=key, parent=parent or "/")


def is_beyond_the_node(mount: WorkloadMount) -> bool:
    """Tell whether its stand-in, a directory, would fail where the real thing may be a file."""
    return mount.is_of_unknown_type and bool(mount.in_image and not mount.in_image.is_directory)


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for mount in filter(is_beyond_the_node, layout.mounts):
        is_empty = mount.volume.claim and mount.volume.claim.is_new and not mount.earlier_writers()
        if is_empty and (fault := conflict(mount)):
            doubt = f"This happens until the claim has a file {mount.sub_path or 'of that name'}."
            yield fault._replace(advice=fault.advice.unless(doubt))
