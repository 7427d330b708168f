"""Data that is meant for a claim, and does not get there."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from mountgate.commands.replay import advice
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadContainer, WorkloadLayout, WorkloadMount
from mountgate.commands.replay.paths import (
    PATH,
    is_of_the_runtime,
    looks_like_a_file,
    normal,
    paths_in,
)
from mountgate.kube.manifest import placement
from mountgate.node.kernel.mountinfo import is_beneath, is_within

_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{4,80})["']?(?:[ \t]*[=:][ \t]*|[ \t]+)["']?"""
    rf"(?:\w+://)?({PATH})(?![$%{{])"
)
"""A name and a whole path, as in an option or in most formats of settings."""
_OF_DATA = re.compile(
    r"(pgdata|paths?data|kafkalogdirs|(?<!meta)(?<!test)data(dirs?|directory|path|folder|root)"
    r"|(db|database|storage(tsdb|local)?|persistence)(dir|directory|path|file))$"
)
"""How the name of a setting for data ends, in lower case and without punctuation."""
_NOT_LASTING = re.compile(r"te?mp|cache|geo|plugin|import|seed|static|init|wal")
_MUST_BE_EMPTY = re.compile(r"pgdata|kafkalogdirs")
_SYSTEM = ("/etc/", "/run/", "/tmp", "/usr/lib/", "/usr/share/", "/var/cache/", "/var/log/")
_LASTING = ("persistentVolumeClaim", "volumeClaimTemplate")


class DataPath(NamedTuple):
    path: str
    setting: str
    """What names it, or else what the image shows of it."""

    @property
    def key(self) -> str:
        return re.sub(r"[\W_]", "", self.setting).lower()

    def __str__(self) -> str:
        return f"{self.path} ({self.setting})"


def _settings(container: WorkloadContainer) -> Iterator[DataPath]:
    commands = container.commands
    defaults = container.image.env if commands.runs_own_program else {}
    for name, value in (defaults | container.variables.values).items():
        if value and (match := re.fullmatch(rf"(?:\w+://)?({PATH})", value)):
            yield DataPath(normal(match[1]), name)
    for text in (" ".join(commands.arguments), *container.configuration):
        for name, path in _SETTING.findall(re.sub(r"(?m)^[ \t]*(#|;|//).*", "", text)):
            yield DataPath(normal(path), name)


def _data_paths(container: WorkloadContainer) -> list[DataPath]:
    """Return where its program keeps data. A setting is surer than a volume of the image."""
    found = [
        each
        for each in _settings(container)
        if _OF_DATA.search(each.key)
        and not _NOT_LASTING.search(each.key)
        and not is_of_the_runtime(each.path)
    ]
    is_moved = any(_is_on_claim(container, each.path) for each in found)
    for top in () if is_moved else container.image.volumes:
        # One that covers a claim does so whatever the container runs.
        is_relevant = container.commands.runs_own_program or container.holder(top)
        if is_relevant and not any(is_within(each.path, top) for each in found):
            found.append(DataPath(top, "a VOLUME of the image"))
    return found


def _prepared(mount: WorkloadMount) -> Iterator[DataPath]:
    """Yield the empty directory that an image has for its data, if it has none at a mount."""
    image = mount.container.image
    if image.files is not None and not mount.in_image and mount.container.commands.runs_own_program:
        ending = f"/{posixpath.basename(mount.path)}"
        for path in (image.working_dir, *image.files.empty_directories):
            is_like = path == image.working_dir or path.endswith(ending)
            if is_like and path in image.files.empty_directories and not path.startswith(_SYSTEM):
                yield DataPath(path, "an empty directory of the image")


def _anonymous_volume(container: WorkloadContainer, path: str) -> str | None:
    """A runtime makes a volume for each VOLUME, unless the pod mounts one on exactly that path."""
    holder, mounted = container.holder(path), {mount.path for mount in container.mounts}
    tops = (top for top in container.image.volumes if top not in mounted)
    above = (top for top in tops if is_within(container.real(path), container.real(top)))
    return next(
        (t for t in above if not holder or is_beneath(container.real(t), holder.point)), None
    )


def _is_on_claim(container: WorkloadContainer, path: str) -> bool:
    holder = container.holder(path)
    return bool(
        holder and holder.volume.kind in _LASTING and not _anonymous_volume(container, path)
    )


def _is_used(mount: WorkloadMount, data: list[DataPath], named: set[str]) -> bool:
    """Tell whether anything suggests that the program writes to a mount."""
    is_below = any(is_beneath(mount.path, each.path) for each in data)
    return is_below or any(mount.container.holder(path) is mount for path in named)


def _of_container(container: WorkloadContainer) -> Iterator[WorkloadFault]:
    claims = [m for m in container.mounts if m.volume.kind in _LASTING and not m.is_read_only]
    if not claims:
        return
    data, commands = _data_paths(container), container.commands
    named = commands.mentioned | paths_in([*container.configuration, commands.directory])
    named |= {each.path for each in data}
    idle = [mount for mount in claims if not _is_used(mount, data, named)]
    data = data or [each for mount in idle for each in _prepared(mount)]
    is_any_kept = any(_is_on_claim(container, each.path) for each in data)
    for each in data:
        holder, top = container.holder(each.path), _anonymous_volume(container, each.path)
        if holder in claims and holder and top:
            message = (
                f"The image declares {top} as a VOLUME, so containerd and Docker mount an empty "
                f"one there, over the claim on {holder.path}. Its data is lost with the container."
            )
            yield holder.fault("data-outside-claim", message, advice.ON_DATA.on(path=top), top)
        elif idle and not is_any_kept and (not holder or holder.volume.kind == "emptyDir"):
            message = (
                f"The claim is on {idle[0].path}, but the program keeps its data in {each}. "
                "That data is lost with the pod."
            )
            remedy = advice.ON_DATA.on(path=_anonymous_volume(container, each.path) or each.path)
            yield idle[0].fault("data-outside-claim", message, remedy)
        elif holder in claims and holder and _needs_empty(holder, each):
            message = (
                f"The program refuses {each} unless it is empty, "
                "and a new ext4 disk has lost+found there."
            )
            yield holder.fault("claim-not-empty", message, advice.BELOW_THE_ROOT)


def _needs_empty(mount: WorkloadMount, data: DataPath) -> bool:
    is_root = mount.sub_path == "" and mount.container.real(data.path) == mount.point
    is_cleared = any(each.commands.has_word("lost+found") for each in mount.layout.containers)
    return is_root and bool(_MUST_BE_EMPTY.fullmatch(data.key)) and not is_cleared


def _of_read_only_root(container: WorkloadContainer) -> Iterator[WorkloadFault]:
    for each in _data_paths(container):
        is_above = any(is_beneath(mount.path, each.path) for mount in container.mounts)
        is_file = looks_like_a_file(each.path) or each.key.endswith("file")
        is_declared = _anonymous_volume(container, each.path)
        is_guess = is_declared and container.image.files is None
        if not (container.holder(each.path) or is_above or is_file or is_guess):
            message = f"No volume is mounted on {each}, and the root filesystem is read-only."
            if is_declared:
                message += " Containerd makes a volume there by itself, but CRI-O does not."
            remedy = advice.MOUNT_SCRATCH.unless("The program fails once it writes there.")
            place = container.written.at("securityContext")
            yield WorkloadFault(
                "write-refused", container.name, each.path, place, message, remedy, ""
            )


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for container in layout.containers:
        if container.is_lasting:
            yield from _of_container(container)
            if container.has_read_only_root and not placement.is_brief(layout.workload):
                yield from _of_read_only_root(container)
