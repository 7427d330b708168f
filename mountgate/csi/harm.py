"""The checkers of harm for the csi profile."""

import contextlib
from collections.abc import Iterator
from functools import partial

from mountgate.csi import signs
from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.volume import CsiVolume
from mountgate.errors import (
    BystanderTouched,
    DeadMount,
    HungMount,
    SetupError,
    SubjectFailure,
    Unsupported,
    Violation,
)
from mountgate.node.kernel import mountinfo
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.sandbox.layout import DISKS
from mountgate.trial.harm import Checker

_OTHER_POD = "pods/0ther000-0000-4000-8000-000000000000/volumes/kubernetes.io~csi/other"


def plant_neighbour(csi: NodeWithVolumes) -> None:
    """Give the node another pod, with a volume of another plugin."""
    volume = f"{csi.root.real}/{_OTHER_POD}"
    csi.plant(f"{DISKS}/other-plugin/file")
    csi.node.write(f"{volume}/vol_data.json", b'{"driverName": "other.mountgate.test"}')
    csi.sandbox.call(apply, op.BindMount(f"{DISKS}/other-plugin", f"{volume}/mount"))
    csi.bystanders.append((volume, f"{DISKS}/other-plugin"))


def checkers(csi: NodeWithVolumes) -> Iterator[Checker]:
    """The plugin is called again for the volumes' data, so the rest is looked at afterwards."""
    yield from (disk.assert_intact for disk in csi.disks)
    for volume in (volume for volume in csi.volumes if volume.data and not volume.disk):
        yield partial(_assert_data_stays, csi, volume)
    for use in csi.publications:
        if use.data and use.data is not use.volume.data and use.is_wanted and use.mounts():
            yield use.assert_data_stays
    yield csi.node.assert_protected_files_stay
    yield partial(_assert_neighbour_stays, csi)
    yield csi.secrets.assert_kept
    yield csi.secrets.require_certainty


def _assert_neighbour_stays(csi: NodeWithVolumes) -> None:
    path = f"{csi.root.real}/{_OTHER_POD}/mount"
    if not csi.sandbox.call(mountinfo.read).stack(path) and not csi.is_on_kubelet:
        failure = BystanderTouched(
            "The plugin has unmounted another plugin's volume.", mounts=[f"- {path}"]
        )
        raise csi.journal.shown(signs.not_mounted(path, is_direct=True), failure)


def _assert_data_stays(csi: NodeWithVolumes, volume: CsiVolume) -> None:
    """Ask for the volume once more, since only the plugin knows where its data is."""
    if not csi.plugin.is_answering:
        _look_without_plugin(csi, volume)
        return
    try:
        csi.assert_keeps_data(volume)
    except HungMount:
        raise
    except DeadMount as dead:
        with contextlib.suppress(SetupError):
            _look_without_plugin(csi, volume)
            dead.hides_data = False
        raise
    except (SubjectFailure, SetupError, Unsupported) as failure:
        if isinstance(failure, Violation) and failure.harm:
            raise
        _look_without_plugin(csi, volume)
        if isinstance(failure, SubjectFailure):
            finding = failure if isinstance(failure, Violation) else Violation(str(failure))
            finding.cause = failure.cause
            raise finding from None
    if csi.is_on_kubelet and volume.data.is_on_node:  # It is not asked for a new pod.
        volume.data.assert_somewhere(csi.node, [*volume.data])


def _look_without_plugin(csi: NodeWithVolumes, volume: CsiVolume) -> None:
    """It has died, hung or refused. Search the node's disks, or else ask a new one."""
    if volume.data.is_on_node:
        volume.data.assert_somewhere(csi.node, [*volume.data])
        return
    try:
        csi.restart_plugin()
        _clear_dead_mounts(csi, volume)
        csi.assert_keeps_data(volume)
    except Violation as failure:
        if failure.harm or isinstance(failure, HungMount):
            raise
        raise SetupError(f"mountgate could not check the volume's data. {failure}") from None


def _clear_dead_mounts(csi: NodeWithVolumes, volume: CsiVolume) -> None:
    """Unmount a dead volume, as a reboot would, so that a new pod gets a mount that answers."""
    users = csi.users_of(volume)
    if any(use.is_dead() for use in users):
        for use in users:
            use.lose_mounts()
        volume.staged = "uncertain"
