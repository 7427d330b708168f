"""The checkers of harm for the csi profile."""

from collections.abc import Iterator
from functools import partial

from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.volume import CsiVolume
from mountgate.errors import BystanderTouched, SetupError, SubjectFailure, Unsupported, Violation
from mountgate.node.kernel import forks, mountinfo, mounts
from mountgate.node.sandbox.layout import DISKS
from mountgate.trial.harm import Checker

_OTHER_POD = "pods/0ther000-0000-4000-8000-000000000000/volumes/kubernetes.io~csi/other"


class CsiHarm:
    def __init__(self, csi: NodeWithVolumes) -> None:
        self._csi = csi
        self._node = csi.node
        self._neighbours: list[str] = []

    def plant_neighbour(self) -> None:
        """Give the node another pod, with a volume of another plugin."""
        volume = f"{self._node.root.real}/{_OTHER_POD}"
        self._csi.plant(f"{DISKS}/other-plugin/file")
        self._node.write(f"{volume}/vol_data.json", b'{"driverName": "other.mountgate.test"}')
        self._node.sandbox.call(mounts.bind, f"{DISKS}/other-plugin", f"{volume}/mount")
        self._neighbours.append(f"{volume}/mount")

    def assert_alive(self, pid: int) -> None:
        if not self._node.sandbox.call(forks.is_alive, pid):
            raise BystanderTouched(
                "The plugin has killed a process whose working directory was in the volume."
            )

    def checkers(self) -> Iterator[Checker]:
        """The plugin is called again for the volumes' data, so the rest is looked at afterwards."""
        for volume in (volume for volume in self._csi.volumes if volume.data):
            yield partial(self._assert_data_stays, volume)
        for use in self._csi.publications:
            if use.data and use.data is not use.volume.data and use.is_wanted and use.mounts():
                yield use.assert_data_stays
        yield self._node.assert_protected_files_stay
        yield self._assert_neighbours_stay
        yield self._csi.secrets.assert_kept
        yield self._csi.secrets.require_certainty

    def _assert_neighbours_stay(self) -> None:
        table = self._node.sandbox.call(mountinfo.read)
        if gone := [path for path in self._neighbours if not table.stack(path)]:
            raise BystanderTouched(
                "The plugin has unmounted another plugin's volume.", mounts=[f"- {gone[0]}"]
            )

    def _assert_data_stays(self, volume: CsiVolume) -> None:
        """Ask for the volume once more, since only the plugin knows where its data is."""
        if not self._csi.plugin.is_answering:
            self._look_without_plugin(volume)
            return
        try:
            self._csi.assert_keeps_data(volume)
        except (SubjectFailure, SetupError, Unsupported) as failure:
            if isinstance(failure, Violation) and failure.harm:
                raise
            self._look_without_plugin(volume)
            if isinstance(failure, SubjectFailure):
                finding = failure if isinstance(failure, Violation) else Violation(str(failure))
                finding.cause = failure.cause
                raise finding from None
        if self._csi.is_on_kubelet and volume.data.is_on_node:  # It is not asked for a new pod.
            volume.data.assert_somewhere(self._node, [*volume.data])

    def _look_without_plugin(self, volume: CsiVolume) -> None:
        """It has died, hung or refused. Search the node's disks, or else ask a new one."""
        if volume.data.is_on_node:
            volume.data.assert_somewhere(self._node, [*volume.data])
            return
        try:
            self._csi.restart_plugin()
            self._csi.assert_keeps_data(volume)
        except Violation as failure:
            if failure.harm:
                raise
            raise SetupError(f"mountgate could not check the volume's data. {failure}") from None
