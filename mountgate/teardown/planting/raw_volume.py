"""Plant a CSI volume of mode Block, as the kubelet lays it out."""

import os

from mountgate.node.disks import listing
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.teardown import canaries
from mountgate.teardown.planting import contents
from mountgate.teardown.planting.plot import Plot

DIRECTORY = "plugins/kubernetes.io/csi/volumeDevices"

_DATA = b"bluestore block device\n" + b"an object, the only copy\n" * 40
"""It starts as a disk of Ceph's does, so that `wipefs` finds something to wipe."""


def plant(plot: Plot, base: str, hazard: str) -> None:
    """Plant one on a disk that holds data. With `raw-loop`, it has its loop device too."""
    apply(op.AttachRawDisk(device := listing.free_name(), _DATA, hazard))
    canaries.watch_raw_disk(device)
    kubelets_bind = lay_out(f"pv-{plot.number()}", plot.new_pod(base), device)
    if hazard == "raw-loop":
        apply(op.AttachLoop(kubelets_bind, hazard))
        plot.under_loops.append(kubelets_bind)


def lay_out(name: str, pod: str, device: str) -> str:
    """Bind a device file as a plugin does, and bind that as the kubelet does. Return the latter."""
    base, _, uid = pod.rpartition("/pods/")
    devices = os.path.join(base, DIRECTORY)
    published, kubelets_bind = f"{devices}/publish/{name}/{uid}", f"{devices}/{name}/dev/{uid}"
    apply(
        contents.volume_data(f"{devices}/{name}/data", contents.csi_record(name)),
        op.MakeDirectory(f"{devices}/staging/{name}"),
        op.BindMount(device, published),
        op.BindMount(published, kubelets_bind),
        op.MakeLink(f"{pod}/volumeDevices/kubernetes.io~csi/{name}", published),
    )
    return kubelets_bind
