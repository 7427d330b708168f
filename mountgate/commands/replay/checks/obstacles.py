"""Mounts that no node can make. They are reported, and left out so that the rest can be tried."""

import re
from collections.abc import Iterator

from mountgate.commands.replay import advice, causes, paths
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadLayout, WorkloadMount
from mountgate.commands.replay.volumes import WorkloadVolume
from mountgate.node.kernel.mountinfo import is_beneath

_MEDIUM = re.compile(r"|Memory|HugePages(-.+)?")
_ALLOWED_IN_PROC = (
    *("cpuinfo", "diskstats", "meminfo", "stat", "swaps", "uptime", "loadavg", "slabinfo"),
    *("net/dev", "sys/kernel/ns_last_pid", "sys/crypto/fips_enabled"),
)
"""By runc."""
_IN_EVERY_IMAGE = ("/bin", "/dev", "/etc", "/home", "/lib", "/run", "/sys", "/tmp", "/usr", "/var")


def _of_volume(volume: WorkloadVolume, first: WorkloadMount) -> Iterator[WorkloadFault]:
    medium = volume.source.get("medium", "")
    if volume.kind == "emptyDir" and not _MEDIUM.fullmatch(medium):
        yield first.cannot_start(f"{medium!r:.80} is not a `medium`", advice.MEDIUM)
    for path in volume.files:
        if path == "." or not paths.is_possible(path):
            yield first.cannot_start(f"no file can have the path {path!r:.80}", advice.ITEM_PATH)


def _of_sub_path(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    name, remedy = mount.sub_path or "", advice.DEFINE_VARIABLE
    if lacking := mount.container.variables.lacking(mount.written.get("subPathExpr", "")):
        yield mount.cannot_start(f"`subPathExpr` needs {lacking[0]}, which has no value", remedy)
    elif name.startswith("/") or ".." in name.split("/") or not paths.is_possible(name):
        yield mount.cannot_start("its subPath is not a path inside the volume", remedy)


def _of_path(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    path = mount.path
    is_in_proc = is_beneath(path, "/proc") and path.removeprefix("/proc/") not in _ALLOWED_IN_PROC
    if path == "/" or is_in_proc or (path == "/proc" and mount.volume.kind != "hostPath"):
        reason = f"the runtime refuses to mount a volume on {path}"
        yield mount.cannot_start(reason, advice.OTHER_PATH)
    elif not paths.is_possible(path):
        yield mount.cannot_start("its mountPath is too long, or has a NUL byte", advice.OTHER_PATH)
    elif mount.is_file and mount.point in _IN_EVERY_IMAGE and not mount.in_image:
        reason = f"a file cannot be mounted on the directory {path}"
        yield mount.cannot_start(reason, advice.NAME_THE_FILE)


def _of_covering(mount: WorkloadMount) -> Iterator[WorkloadFault]:
    last = mount.container.by_point[mount.point]
    if (last.volume, last.sub_path) != (mount.volume, mount.sub_path):
        both = f"{mount.written['mountPath']} and {last.written['mountPath']}"
        hiding = f"volume {last.volume.name} hides {mount.volume.name}"
        message = f"The paths {both} are the same place, so {hiding}."
        doubt = causes.if_linked(mount) if last.path != mount.path else ""
        yield mount.fault("mount-covered", message, advice.SAME_PATH.unless(doubt))


def find(layout: WorkloadLayout) -> dict[WorkloadMount, list[WorkloadFault]]:
    found: dict[WorkloadMount, list[WorkloadFault]] = {}
    for volume, mounts in layout.uses.items():
        if faults := [*_of_volume(volume, mounts[0])]:
            found |= dict.fromkeys(mounts, faults)
    for mount in layout.mounts:
        if faults := [*_of_sub_path(mount), *_of_path(mount)]:
            found[mount] = faults
        elif mount.container.by_point[mount.point] is not mount:
            found[mount] = [*_of_covering(mount)]
    return found
