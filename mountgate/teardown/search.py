"""Search dead nodes that have many hazards at once."""

from collections.abc import Iterable

from mountgate.locations import SUITE
from mountgate.teardown.dead_nodes import DeadNodes
from mountgate.teardown.hazards import Hazards
from mountgate.trial.examples import Example
from mountgate.trial.search import Traits
from mountgate.trial.table_search import TableSearch
from mountgate.trial.trial import Trial
from mountgate.verdict.results import CONTROL


class DeadNodeSearch(TableSearch):
    profiles, examples, fixture, share = ("teardown",), "dead node", "dead_nodes", 4
    kind, table = Hazards, (SUITE / "scenarios" / "combined.tsv", "combined/node")

    def catalogued(self, traits: Traits) -> Iterable[tuple[Traits, str]]:
        rows = super().catalogued(traits)
        return rows if traits else [(traits, CONTROL), *rows]

    def open(self, trial: Trial, case: Example) -> DeadNodes:
        return DeadNodes(trial)
