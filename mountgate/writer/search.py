"""Search updates that have many hazards at once."""

from mountgate.locations import SUITE
from mountgate.trial.examples import Example
from mountgate.trial.table_search import TableSearch
from mountgate.trial.trial import Trial
from mountgate.writer.hazards import Update
from mountgate.writer.updates import Updates


class UpdateSearch(TableSearch):
    profiles, examples, fixture, share = ("writer",), "update", "updates", 2
    kind, table = Update, (SUITE / "scenarios" / "payloads.tsv", "payloads/update")
    rarely = ("interruption", "count")

    def needs(self, case: Example) -> list[str]:
        return Update(self.traits(case)).needs

    def open(self, trial: Trial, case: Example) -> Updates:
        return Updates(trial)
