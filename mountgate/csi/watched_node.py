"""A CSI plugin's node, which notes in the journal what a scenario has found on it."""

from collections.abc import Mapping

from mountgate.csi import signs
from mountgate.csi.journal import Counted, Journal, Seen
from mountgate.errors import DataLoss
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.node.observe.files import Files
from mountgate.pods.node import Node
from mountgate.trial.machine import Machine


class WatchedNode(Node):
    def __init__(self, machine: Machine) -> None:
        self._journal = Journal(machine.sandbox)
        self._counts: dict[str, int] = {}
        super().__init__(machine)

    def counted(self, whose: str, table: MountTable) -> MountTable:
        before, self._counts[whose] = self._counts.get(whose, len(table)), len(table)
        grown = [Seen(signs.more_mounts(len(table) - before))] if len(table) > before else []
        self._journal.note(*grown, Counted())
        return table

    def mounts(self) -> MountTable:
        return self.counted("node", super().mounts())

    def entries(self, directory: str) -> list[str]:
        found = super().entries(directory)
        if (target := f"{directory}/mount") in found:
            self._journal.note(Seen(signs.exists(target)))
        return found

    def files(self, *paths: str) -> Files:
        found = super().files(*paths)
        if strays := [path for path in found if path not in self._protected]:
            self._journal.note(Seen(signs.exists(strays[0], "this file is there")))
        return found

    def assert_intact(self, canaries: Mapping[str, bytes]) -> None:
        try:
            super().assert_intact(canaries)
        except DataLoss as loss:
            found = super().files(*canaries)
            for path in [path for path, data in canaries.items() if found.get(path) != data][:1]:
                self._journal.shown(signs.changed_file(path, canaries[path]), loss)
            raise
