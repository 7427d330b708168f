"""Writes that the mounts refuse."""

from collections.abc import Iterator

from mountgate.commands.replay import advice, paths
from mountgate.commands.replay.checks.programs import fault_of
from mountgate.commands.replay.commands import path_of
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadContainer, WorkloadLayout, WorkloadMount
from mountgate.commands.replay.scripts.invocation import EDITORS, Invocation
from mountgate.node.kernel.mountinfo import is_beneath, is_within

_ALWAYS_FAIL = ("chown", "chgrp", "touch")
"""On a read-only mount. The others may find nothing to do."""


def _action(run: Invocation, word: str, path: str) -> str:
    return f"writes to {path}" if word in run.redirections else f"runs `{run.name}` on {path}"


def _of_read_only(
    mount: WorkloadMount, run: Invocation, word: str, path: str
) -> Iterator[WorkloadFault]:
    is_redirection, found = word in run.redirections, mount.container.contents.look(path)
    is_idle = {
        "mkdir": found == "directory" or not mount.volume.from_api,
        "rm": found == "absent",
    }.get(run.name) and not is_redirection
    # Beneath a read-only hostPath, other filesystems and devices stay writable.
    if not is_idle and mount.volume.kind != "hostPath":
        is_sure = (run.name in _ALWAYS_FAIL and "f" not in run.options) or is_redirection
        sure = run._replace(is_vital=run.is_vital and is_sure)
        remedy = advice.COPY_FIRST if mount.volume.from_api else advice.ALLOW_WRITES
        which = "which" if path == mount.path else f"and {mount.path}"
        words = f"{_action(run, word, path)}, {which} is read-only"
        yield fault_of("write-refused", mount, sure, mount.path, words, remedy)


def _of_mount_point(mount: WorkloadMount, run: Invocation, path: str) -> Iterator[WorkloadFault]:
    """For a change to a writable mount itself."""
    run = run._replace(is_vital=False)
    is_of_root = mount.volume.kind == "emptyDir" or bool(mount.volume.claim)
    if run.name in EDITORS:
        words = f"replaces {path} with `{run.name}`, and a mount point cannot be replaced"
        yield fault_of("write-refused", mount, run, path, words, advice.MOUNT_DIRECTORY)
    elif run.name in ("chown", "chmod") and run.is_root is False and is_of_root:
        preparers = (each.container.user.id for each in mount.earlier_writers())
        if mount.container.user.id and 0 not in preparers and not mount.sub_path:
            words = f"runs `{run.name}` on {path}, which belongs to root, as another user"
            yield fault_of("write-refused", mount, run, path, words, advice.OWN_BY_GROUP)


def _of_root(
    container: WorkloadContainer, run: Invocation, word: str, path: str
) -> Iterator[WorkloadFault]:
    """For a path on no volume."""
    real = container.real(path)
    is_elsewhere = paths.is_of_the_runtime(real) or real in ("/etc/hosts", "/etc/resolv.conf")
    is_declared = any(is_within(path, top) for top in container.image.volumes)
    may_be_idle = run.name in ("mkdir", "rm") and word not in run.redirections
    if run.is_sure and not (is_elsewhere or is_declared or may_be_idle):
        message = (
            f"The {run.role} {_action(run, word, path)}, which is on no volume, "
            "and the root filesystem is read-only."
        )
        remedy = advice.MOUNT_SCRATCH.unless("This stops the script if it checks for errors.")
        yield WorkloadFault("write-refused", container.name, path, run.place, message, remedy, "")


def _of_write(container: WorkloadContainer, run: Invocation, word: str) -> Iterator[WorkloadFault]:
    if not (path := path_of(word.removesuffix("*"), run)):
        return
    if path in container.commands.tested and not (run.is_sure or run.is_recursive):
        return
    holder, real = container.holder(path), container.real(path)
    inner = (each for each in container.mounts if run.is_recursive and is_beneath(each.point, real))
    for mount in filter(None, (holder, *inner)):
        if mount.is_read_only:
            yield from _of_read_only(mount, run, word, path)
    if holder and not holder.is_read_only:
        if holder.point == real and word not in run.redirections and not word.endswith("*"):
            yield from _of_mount_point(holder, run, path)
    elif not holder and container.has_read_only_root:
        yield from _of_root(container, run, word, path)


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for container in layout.containers:
        for run in container.commands.runs:
            for word in run.changed:
                yield from _of_write(container, run, word)
