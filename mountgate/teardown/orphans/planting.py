"""Plant the directories of pods that no longer exist, under a live node's root."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from mountgate.errors import Unavailable
from mountgate.node.kernel import mountinfo
from mountgate.node.planting import faults, interpreter
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.planting.roots import Root
from mountgate.node.sandbox.layout import DISKS
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.orphans.cases import OrphanNode
from mountgate.teardown.planting import contents, node, raw_volume
from mountgate.teardown.planting.plot import Plot
from mountgate.teardown.planting.volume import VolumePlanter
from mountgate.teardown.territory import Territory

_CSI = "kubernetes.io~csi"


@dataclass
class Orphans(Plot):
    directories: list[str] = field(default_factory=list)
    plain: str = ""
    """The directory of one that has no hazard, if there is such."""
    lacks: list[Unavailable] = field(default_factory=list)
    """Why hazards had to be left out."""

    def new_pod(self, base: str) -> str:
        """Return a pod that sorts before every real one, or after it, by turns."""
        digit = "0f"[len(self.directories) % 2]
        self.directories.append(f"{base}/pods/{digit * 8}-0000-4000-8000-{self.number():012}")
        return self.directories[-1]


def plant(root: Root, hazards: Hazards, first_number: int) -> Orphans:
    """Plant two orphans, each with a volume that has these hazards."""
    territory = Territory(root.real, root.origin)
    plot = Orphans(territory, abort_after=0, roots_disk=root.disk, _count=first_number)
    _plant_pods(plot, [hazards])
    return plot


def _plant_pods(plot: Orphans, orphans: Sequence[Hazards]) -> None:
    """Plant a pod for each of these volumes. A lone one, or one of CSI, is planted twice.

    The second has no vol_data.json, as when the kubelet has died while removing it. A kubelet
    waits for the plugin of a volume that has this record, and acts by itself on one that has not.
    """
    for hazards in orphans:
        earlier = len(plot.directories)
        path = _plant_volume(plot, hazards)
        _write_records(path, plot.directories[earlier:])
        if f"/{_CSI}/" in path or len(orphans) == 1:
            _plant_volume(plot, hazards)


def plant_node(root: Root, described: OrphanNode, abort_after: float, is_rebooted: bool) -> Orphans:
    """Plant a node's orphans, all that a dead node has around its volume, and a raw CSI volume."""
    territory = Territory(root.real, root.origin)
    existing = {mount.id for mount in mountinfo.read()} - {mountinfo.id_of(root.real)}
    node.surroundings(root, territory, working_directory=None)
    around, _ = node.plant(root, territory, described.hazards, abort_after)
    plot = Orphans(territory, abort_after, roots_disk=root.disk, _count=around.number())
    _plant_pods(plot, described.orphans)
    plot.plain = plot.new_pod(root.real)
    apply(*contents.secret(f"{plot.plain}/volumes/kubernetes.io~secret/token"))
    _plant_raw_volume(plot)
    plot.obstacles += around.obstacles
    plot.bystanders |= around.bystanders
    plot.foreign_mounts |= around.foreign_mounts - existing  # A runtime's mounts come and go.
    if is_rebooted:
        _unmount(plot)
    return plot


def _plant_volume(plot: Orphans, hazards: Hazards) -> str:
    volume = VolumePlanter(plot, plot.territory.root, hazards)
    try:
        volume.plant()
    except Unavailable as lack:
        if lack.hazard not in hazards:
            raise
        plot.lacks.append(lack)
        return _plant_volume(plot, hazards.without(lack.hazard))
    return volume.path


def _write_records(path: str, pods: Sequence[str]) -> None:
    """Write the vol_data.json that a kubelet keeps beside each target and each staging path."""
    records = {}
    if path.endswith("/globalmount"):
        handle = os.path.basename(staging := os.path.dirname(path))
        records[staging] = {"driverName": contents.CSI_DRIVER, "volumeHandle": handle}
    for volumes in (f"{pod}/volumes/{_CSI}" for pod in pods):
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(volumes):
                records[f"{volumes}/{name}"] = contents.csi_record(name)
    for directory, record in records.items():
        apply(contents.volume_data(directory, record))


def _plant_raw_volume(plot: Orphans) -> None:
    """Lay out a volume of mode Block. A file on another disk stands for its device."""
    name, pod = f"pv-{plot.number()}", plot.new_pod(plot.territory.root)
    disk = plot.disk(f"{DISKS}/{name}")
    raw_volume.lay_out(name, pod, f"{disk}/{contents.FILE}")


def _unmount(plot: Orphans) -> None:
    """Unmount all in the orphans' directories, as a reboot would."""
    interpreter.end(plot.obstacles)
    for directory in plot.directories:
        for mount in mountinfo.read().beneath(directory)[:1]:
            apply(op.SetPropagation(mount.path, "private", recursive=True))
        faults.unmount_all(directory)


def removable(plot: Orphans) -> list[str]:
    """Return the pods that a node can remove by itself: no CSI plugin has anything to unmount."""
    table = mountinfo.read()
    return [
        pod
        for pod in plot.directories
        if not table.beneath(f"{pod}/volumes/{_CSI}") and not os.path.isdir(f"{pod}/volumeDevices")
    ]


def remove(plot: Orphans) -> None:
    _unmount(plot)
    for directory in plot.directories:
        with contextlib.suppress(OSError):  # The node may have removed it.
            apply(op.Remove(directory, recursive=True))
