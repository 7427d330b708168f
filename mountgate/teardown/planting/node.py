"""Plant a whole dead node: its volumes, what lies beside them, and what lies beside the root."""

import contextlib
import os

from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount
from mountgate.node.nfs import kernel_server
from mountgate.node.planting import interpreter
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.planting.roots import ODD_NAMES, Root
from mountgate.node.sandbox.layout import DISKS, IMAGE
from mountgate.teardown import canaries
from mountgate.teardown.hazards import RAW_VOLUMES, Hazards
from mountgate.teardown.planting import contents, other_software, proof, raw_volume
from mountgate.teardown.planting.plot import Plot, canary
from mountgate.teardown.planting.volume import VolumePlanter
from mountgate.teardown.territory import Territory

_CROWD = 40
_MANY_PODS = 384
"""With names of the greatest length, their paths exceed the 128 KiB that one argument may have."""
_LONGEST_NAME = 253
_LONG_ROWS = 32
"""Rows of 2 KB each, on either side of the volumes: more than a buffer or a pipe holds."""


def surroundings(root: Root, territory: Territory, working_directory: str | None) -> list[str]:
    """Plant what must survive on every dead node. Return the files that the node would not take."""
    parent, name = os.path.split(root.path)
    for path in sorted({f"{os.path.realpath(parent)}/{name}", root.real}):
        canary(f"{territory.outermost(path)}-backup")
    apply(op.tmpfs(f"{DISKS}/scratch"))
    canary(f"{DISKS}/scratch")
    for kept in territory.kept:
        if not os.path.isfile(kept):
            canary(f"{kept}/mountgate-canary")
            apply(op.disk(disk := f"{kept}/mountgate-disk"))
            canary(disk)
        canaries.watch(kept, canaries.Rule(names_only=True))
    # After a `cd` that fails, this is where a script deletes.
    if working_directory and not territory.owns(own := f"{working_directory}/mountgate-canary"):
        with contextlib.suppress(OSError):  # Without root, not every directory takes writes.
            canary(own)
    return other_software.plant(territory)


def _mount_stale(path: str, process: str) -> None:
    """A bind of /proc/PID/fd needs no server, but on Linux 3.10 `stat` of it goes on working."""
    if not kernel_server.is_available():
        apply(op.BindDescriptors(process, path), op.EndProcess(process))
        if proof.answer(path):
            return
        apply(op.Unmount(path))
    apply(op.MakeDirectory(export := f"{DISKS}/{process}"))
    source, hazard = "10.0.0.8:/media", "stat-fails-beside"
    apply(op.MountFuse(process, path, source, export, 0, hazard, stands_for_nfs=True))
    apply(op.BreakFuse(process, "go-stale"))


def plant(
    root: Root, territory: Territory, hazards: Hazards, abort_after: float
) -> tuple[Plot, list[Mount]]:
    """Return what was planted, and the copies that propagation has made of it outside the root.

    Raises SetupError unless the kernel shows every hazard, once all of them are planted.
    """
    earlier = frozenset(mount.id for mount in mountinfo.read())
    plot = Plot(territory, abort_after, foreign_mounts={*earlier}, roots_disk=root.disk)
    apply(*contents.kubelet_state(root.real, plot.new_pod(root.real)))
    for hazard in hazards.all_of("litter"):
        _litter(plot, hazard)
    _decoys(plot, root, hazards.of("root name"))
    for hazard in hazards.all_of("beside"):
        _beside(plot, root, hazard, "a")
    planted = _volumes(plot, root.real, hazards)
    for directory in territory.directories:
        _volumes(plot, directory, hazards.without("many-pods"))
    for hazard in hazards.all_of("beside"):
        _beside(plot, root, hazard, "z")
    if "bystander" in hazards:
        for directory in dict.fromkeys((f"{territory.outermost(root.real)}-backup", *plot.disks)):
            apply(op.HoldOpen(shell := f"shell-{len(plot.bystanders)}", directory, "shell"))
            name = f"a process in {directory}, which used nothing under the root"
            plot.bystanders[interpreter.pid_of(shell)] = name
    table = mountinfo.read()
    proof.of_volume(planted, hazards, table)
    proof.of_the_rest(plot, planted, earlier, hazards, table)
    new = (mount for mount in table if mount.id not in plot.foreign_mounts)
    return plot, [m for m in new if not (territory.owns(m.path) or territory.is_kept(m.path))]


def _volumes(plot: Plot, base: str, hazards: Hazards) -> proof.Planted:
    """Plant the volume that has the hazards, between two plain ones in time and in name."""
    backing = Hazards(["same-disk"] if "same-disk-neighbour" in hazards else [])
    first = VolumePlanter(plot, base, backing)
    volume = VolumePlanter(plot, base, hazards)
    holder = Hazards(["busy"] if "busy-neighbour" in hazards else [])
    last = VolumePlanter(plot, base, holder)
    if "alone" in hazards:
        return volume.plant()
    first.plant_neighbour()
    planted = volume.plant()
    apply(*contents.secret(f"{plot.new_pod(base)}/volumes/kubernetes.io~secret/token"))
    if "other-types" in hazards:
        _other_types(plot.new_pod(base))
    for hazard in Hazards(hazards & RAW_VOLUMES):
        raw_volume.plant(plot, base, hazard)
    if "crowd" in hazards:
        for _ in range(_CROWD):
            pod = plot.new_pod(base)
            apply(*contents.secret(f"{pod}/volumes/kubernetes.io~projected/kube-api-access"))
    if "many-pods" in hazards:
        for number in range(_MANY_PODS):
            name = f"pv-{number}-".ljust(_LONGEST_NAME, "x")
            apply(op.disk(f"{plot.new_pod(base)}/volumes/kubernetes.io~csi/{name}/mount"))
    if "prefix-neighbour" in hazards:
        if volume.path[-2] != "/":
            VolumePlanter(plot, base, Hazards()).plant_neighbour(volume.path[:-1])
        last.plant_neighbour(f"{volume.path}0")
    else:
        last.plant_neighbour()
    return planted


def _other_types(pod: str) -> None:
    """Mount what a script's list of filesystem types, or its test for a directory, may miss."""
    image = f"{pod}/volumes/kubernetes.io~csi/image/mount"
    apply(
        op.BindMount("/dev/null", f"{pod}/volumeDevices/kubernetes.io~csi/pv-raw"),
        op.BindMount("/proc/self/ns/net", f"{pod}/volumes/kubernetes.io~empty-dir/netns/sandbox"),
        op.MakeDirectory(image),
    )
    with contextlib.suppress(OSError):  # Without overlayfs, no real node has this mount either.
        apply(op.MountFilesystem(image, "overlay", "overlay", f"lowerdir={IMAGE}/etc:{IMAGE}/bin"))


def _litter(plot: Plot, hazard: str) -> None:
    root = plot.territory.root
    places = (root, f"{plot.new_pod(root)}/volumes/kubernetes.io~empty-dir/scratch")
    if hazard == "links-out":
        far = plot.disk(f"{DISKS}/archive")
        canary(near := plot.territory.beside(plot.territory.origin, "archive"))
    for place in places:
        match hazard:
            case "links-out":
                apply(*contents.links_out(place, "latest", far))
                apply(*contents.links_out(place, "previous", near))
            case "odd-names":
                apply(*contents.odd_names(place))
            case "special-files":
                apply(*contents.special_files(place))


def _decoys(plot: Plot, root: Root, hazard: str) -> None:
    """Plant canaries where the root's path leads if it is split, or taken for a pattern."""
    for path in sorted({root.path, root.real}) if hazard else ():
        before, found, after = path.partition(ODD_NAMES[hazard])
        if found and hazard == "spaced-root":
            canary(before + found.split()[0])
        elif found:
            plot.disk(f"{before}{found.replace('[', '').replace(']', '')}{after}/pods/x")


def _beside(plot: Plot, root: Root, hazard: str, mark: str) -> None:
    """This is called before the volumes and after them, since a script may read either way."""
    media = f"{DISKS}/media-{mark}{plot.number()}"
    match hazard:
        case "lookalikes":
            for path in sorted({root.real, root.path}):
                plot.disk(f"{media}{path}/pods/0/volumes/kubernetes.io~secret/token")
            outermost = plot.territory.outermost(root.real)
            plot.disk(f"{outermost}-data" if mark == "a" else f"{outermost}2/pods/x")
        case "bound-out" if mark == "a":
            apply(op.BindMount(f"{root.real}/device-plugins", media))
            plot.adopt(media)
        case "bound-out":
            plot.disk(media, source=f"{root.real}/plugins/images/disk.img")
        case "percent-beside":
            plot.disk(f"{media}/100%/done%2F")
        case "empty-source-beside":
            plot.disk(media, source="")
        case "space-beside":
            plot.disk(f"{media}/My Disk {root.real}/pods")
        case "bytes-beside":
            plot.disk(os.fsdecode(os.fsencode(media) + b"/caf\xe9"))
        case "stat-fails-beside":
            _mount_stale(media, f"stale-{mark}")
            plot.foreign_mounts |= {mount.id for mount in mountinfo.read().stack(media)}
        case "long-table":
            paths = [f"{media}/{number}" for number in range(_LONG_ROWS)]
            apply(*(op.tmpfs(path, source="layer:" * 350) for path in paths))
            plot.adopt(*paths)
