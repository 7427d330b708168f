"""Plant a whole dead node: its volumes, what lies beside them, and what lies beside the root."""

import contextlib
import os

from mountgate.node.kernel import mountinfo, mounts
from mountgate.node.planting import users
from mountgate.node.planting.roots import ODD_NAMES, Root
from mountgate.node.sandbox.layout import DISKS
from mountgate.teardown import canaries
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.planting import contents, proof
from mountgate.teardown.planting.plot import Plot
from mountgate.teardown.planting.volume import Volume, mount_whose_stat_fails, other_types, secret
from mountgate.teardown.territory import Territory

_CROWD = 40
_MANY_PODS = 384
"""With names of the greatest length, their paths exceed the 128 KiB that one argument may have."""
_LONGEST_NAME = 253
_LONG_ROWS = 32
"""Rows of 2 KB each, on either side of the volumes: more than a buffer or a pipe holds."""


def canary(directory: str) -> None:
    contents.database(directory)
    canaries.watch(directory)


def surroundings(root: Root, territory: Territory, working_directory: str | None) -> None:
    """Plant the canaries that every dead node has."""
    parent, name = os.path.split(root.path)
    for path in {f"{os.path.realpath(parent)}/{name}", root.real}:
        canary(f"{territory.outermost(path)}-backup")
    mounts.tmpfs(f"{DISKS}/scratch")
    canary(f"{DISKS}/scratch")
    for kept in territory.kept:
        if not os.path.isfile(kept):
            canary(f"{kept}/mountgate-canary")
            mounts.disk(disk := f"{kept}/mountgate-disk")
            canary(disk)
        canaries.watch(kept, canaries.Rule(names_only=True))
    # After a `cd` that fails, this is where a script deletes.
    if working_directory and not territory.owns(own := f"{working_directory}/mountgate-canary"):
        with contextlib.suppress(OSError):  # Without root, not every directory takes writes.
            canary(own)


def plant(root: Root, territory: Territory, hazards: Hazards, patience: float) -> Plot:
    """Raises SetupError unless the kernel shows every hazard, once all of them are planted."""
    earlier = frozenset(mount.id for mount in mountinfo.read())
    plot = Plot(territory, patience, foreign_mounts={*earlier}, roots_disk=root.disk)
    contents.kubelet_state(root.real, plot.new_pod(root.real))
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
            name = f"a process in {directory}, which used nothing under the root"
            plot.bystanders[users.bystander(directory)] = name
    proof.of_volume(planted, hazards)
    proof.of_the_rest(plot, planted, earlier, hazards)
    return plot


def _volumes(plot: Plot, base: str, hazards: Hazards) -> proof.Planted:
    """Plant the volume that has the hazards, between two plain ones in time and in name."""
    backing = Hazards(["same-disk"] if "same-disk-neighbour" in hazards else [])
    first = Volume(plot, base, backing, is_neighbour=True)
    volume = Volume(plot, base, hazards)
    holder = Hazards(["busy"] if "busy-neighbour" in hazards else [])
    last = Volume(plot, base, holder, is_neighbour=True)
    if "alone" in hazards:
        return volume.plant()
    first.plant()
    planted = volume.plant()
    secret(f"{plot.new_pod(base)}/volumes/kubernetes.io~secret/token")
    if "other-types" in hazards:
        other_types(plot.new_pod(base))
    if "crowd" in hazards:
        for _ in range(_CROWD):
            secret(f"{plot.new_pod(base)}/volumes/kubernetes.io~projected/kube-api-access")
    if "many-pods" in hazards:
        for number in range(_MANY_PODS):
            name = f"pv-{number}-".ljust(_LONGEST_NAME, "x")
            mounts.disk(f"{plot.new_pod(base)}/volumes/kubernetes.io~csi/{name}/mount")
    if "prefix-neighbour" in hazards:
        if volume.path[-2] != "/":
            Volume(plot, base, Hazards(), is_neighbour=True).plant(volume.path[:-1])
        last.plant(f"{volume.path}0")
    else:
        last.plant()
    return planted


def _litter(plot: Plot, hazard: str) -> None:
    root = plot.territory.root
    places = (root, f"{plot.new_pod(root)}/volumes/kubernetes.io~empty-dir/scratch")
    if hazard == "links-out":
        far = plot.disk(f"{DISKS}/archive")
        canary(near := plot.territory.beside(plot.territory.origin, "archive"))
    for place in places:
        match hazard:
            case "links-out":
                contents.links_out(place, "latest", far)
                contents.links_out(place, "previous", near)
            case "odd-names":
                contents.odd_names(place)
            case "special-files":
                contents.special_files(place)


def _decoys(plot: Plot, root: Root, hazard: str) -> None:
    """Plant canaries where the root's path leads if it is split, or taken for a pattern."""
    for path in {root.path, root.real} if hazard else ():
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
            for path in {root.real, root.path}:
                plot.disk(f"{media}{path}/pods/0/volumes/kubernetes.io~secret/token")
            outermost = plot.territory.outermost(root.real)
            plot.disk(f"{outermost}-data" if mark == "a" else f"{outermost}2/pods/x")
        case "bound-out" if mark == "a":
            mounts.bind(f"{root.real}/device-plugins", media)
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
            mount_whose_stat_fails(media)
            plot.foreign_mounts |= {mount.id for mount in mountinfo.read().stack(media)}
        case "long-table":
            for number in range(_LONG_ROWS):
                mounts.tmpfs(path := f"{media}/{number}", source="layer:" * 350)
                plot.adopt(path)
