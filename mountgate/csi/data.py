"""What pods have written to a CSI volume, and whether its bytes still exist."""

from collections.abc import Sequence

from mountgate.csi import publications, signs
from mountgate.csi.journal import Journal
from mountgate.errors import DataLoss
from mountgate.node.kernel.mountinfo import Mount
from mountgate.node.observe import written
from mountgate.node.sandbox.layout import DISKS
from mountgate.node.secrets.needles import Needles
from mountgate.pods.node import Node


class VolumeData(dict[str, bytes]):
    """The bytes of each file, by its name. No two files have the same."""

    origin: tuple[str, str] | None = None
    """The device and the directory that they were written to."""
    _written_through: Mount | None = None
    _kept_in: Sequence[str] = ()
    is_on_node = False
    """They have reached one of the node's disks, so they can be found without the plugin."""

    def add(self, node: Node, name: str, data: bytes, mount: Mount) -> None:
        """Take note of a file that has just been written through this mount."""
        call = node.sandbox.call
        if self.origin != mount.origin:
            is_in_memory = call(publications.is_memory, mount)
            found = [] if is_in_memory else [*call(written.holding, Needles([data]))]
            self._kept_in = call(publications.on_disk, found) if found else []
            self.is_on_node = bool(self._kept_in)
        self[name], self.origin, self._written_through = data, mount.origin, mount

    def is_lost_from(self, mount: Mount, node: Node, names: Sequence[str]) -> bool:
        """Tell whether files that a live mount lacks are gone, or may merely be elsewhere."""
        old = self._written_through
        if not (old and old.is_served and mount.is_served):
            return self.origin == mount.origin
        # Each such mount has a device of its own, and its server keeps the files where it likes.
        if (old.fstype, old.source, old.root) != (mount.fstype, mount.source, mount.root):
            return False
        if old.device != mount.device and node.sandbox.call(publications.is_served, old.device):
            return False
        return bool(self._nowhere(node, names))

    def _nowhere(self, node: Node, names: Sequence[str]) -> list[str]:
        found = node.sandbox.call(written.holding, Needles(self[name] for name in names))
        kept = {value for values in found.values() for value in values}
        if lost := [name for name in names if self[name] not in kept]:
            node.sandbox.call(written.assert_all_in_sight)
        return lost

    def assert_somewhere(self, node: Node, names: Sequence[str]) -> None:
        """Fail as lost data unless some file in the node has the bytes of each of these."""
        if lost := self._nowhere(node, names):
            loss = DataLoss(
                f"{lost[0]}, which a pod has written to the volume, is gone from the node's disks.",
                files=[f"- {name}" for name in lost],
            )
            if places := [path for path in self._kept_in if not path.startswith(DISKS)]:
                Journal(node.sandbox).shown(signs.nowhere(self[lost[0]], places), loss)
            raise loss
