"""Search disks that have many hazards at once."""

from mountgate.csi.disks.hazards import DiskHazards
from mountgate.csi.disks.table import Disks
from mountgate.csi.source import VolumeKind
from mountgate.csi.subject import PluginSubject
from mountgate.locations import SUITE
from mountgate.trial.dice import Dice
from mountgate.trial.examples import Example
from mountgate.trial.subject import Subject
from mountgate.trial.table_search import TableSearch
from mountgate.trial.trial import Trial


def _has(subject: Subject, kind: VolumeKind) -> bool:
    return isinstance(subject, PluginSubject) and subject.has_volumes(kind)


class DiskSearch(TableSearch):
    profiles, examples, fixture, share = ("csi",), "disk", "disks", 2
    kind, table = DiskHazards, (SUITE / "scenarios" / "disks.tsv", "csi-disks/disk")

    @classmethod
    def suits(cls, subject: Subject) -> bool:
        return _has(subject, "disk") or _has(subject, "raw")

    def draw(self, dice: Dice) -> Example:
        """Draw again until the case has a kind of volume that --csi-volume describes."""
        while True:
            case = super().draw(dice)
            if _has(self.subject, "raw" if "raw" in self.traits(case) else "disk"):
                return case

    def needs(self, case: Example) -> list[str]:
        return DiskHazards(self.traits(case)).needs

    def open(self, trial: Trial, case: Example) -> Disks:
        return Disks(trial)
