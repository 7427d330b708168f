"""Search disks that have many hazards at once."""

from mountgate.csi.disks.hazards import DiskHazards
from mountgate.csi.disks.table import Disks
from mountgate.locations import SUITE
from mountgate.trial.examples import Example
from mountgate.trial.table_search import TableSearch
from mountgate.trial.trial import Trial


class DiskSearch(TableSearch):
    profiles, examples, fixture, share = ("csi",), "disk", "disks", 2
    kind, table = DiskHazards, (SUITE / "scenarios" / "disks.tsv", "csi-disks/disk")
    rarely = ("volume",)

    def needs(self, case: Example) -> list[str]:
        return DiskHazards(self.traits(case)).needs

    def open(self, trial: Trial, case: Example) -> Disks:
        return Disks(trial)
