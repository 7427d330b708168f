"""Plant a whole dead node: its volumes, what lies beside them, and what lies beside the root."""

import contextlib
import os

from mountgate.kernel import mountinfo, mounts
from mountgate.observe import canaries
from mountgate.planting import contents, users
from mountgate.planting.plot import Plot
from mountgate.planting.volume import Volume, mount_whose_stat_fails, other_types, secret
from mountgate.sandbox.layout import DISKS
from mountgate.sandbox.roots import ODD_NAMES, Root
from mountgate.spec.hazards import Hazards
from mountgate.spec.territory import Territory

_CROWD = 40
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
    plot = Plot(territory, patience, foreign_mounts={mount.id for mount in mountinfo.read()})
    contents.kubelet_state(root.real, plot.new_pod(root.real))
    _litter(plot, hazards.of("litter"))
    _decoys(plot, root, hazards.of("root name"))
    _beside(plot, root, hazards.of("beside"), "a")
    for base in (root.real, *territory.directories):
        _volumes(plot, base, hazards)
    _beside(plot, root, hazards.of("beside"), "z")
    if "bystander" in hazards:
        for directory in dict.fromkeys((f"{territory.outermost(root.real)}-backup", *plot.disks)):
            name = f"a process in {directory}, which used nothing under the root"
            plot.bystanders[users.bystander(directory)] = name
    return plot


def _volumes(plot: Plot, base: str, hazards: Hazards) -> None:
    """Plant the volume that has the hazards, between two plain ones in time and in name."""
    neighbours = hazards.of("neighbours")
    backing = Hazards(["same-disk"] if "same-disk-neighbour" in hazards else [])
    first = Volume(plot, base, backing, is_neighbour=True)
    volume = Volume(plot, base, hazards)
    holder = Hazards(["busy"] if neighbours == "busy-neighbour" else [])
    last = Volume(plot, base, holder, is_neighbour=True)
    if neighbours == "alone":
        volume.plant()
        return
    first.plant()
    volume.plant()
    secret(f"{plot.new_pod(base)}/volumes/kubernetes.io~secret/token")
    if neighbours == "other-types":
        other_types(plot.new_pod(base))
    if neighbours == "crowd":
        for _ in range(_CROWD):
            secret(f"{plot.new_pod(base)}/volumes/kubernetes.io~projected/kube-api-access")
    if neighbours == "prefix-neighbour":
        if volume.path[-2] != "/":
            Volume(plot, base, Hazards(), is_neighbour=True).plant(volume.path[:-1])
        last.plant(f"{volume.path}0")
    else:
        last.plant()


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
    media = f"{DISKS}/media-{mark}"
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
