"""Search dead nodes and updates that have more hazards at once than the tables' pairs promise."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import ClassVar

from mountgate.harness import DeadNode, DeadNodes, Node, Updates
from mountgate.locations import SUITE
from mountgate.node.planting.roots import plan_for
from mountgate.teardown import dead_nodes
from mountgate.teardown.hazards import Hazards
from mountgate.trial.attempts import Attempts
from mountgate.trial.cases import Case, Dice, Step
from mountgate.trial.combinations import Combination
from mountgate.trial.search import Failure, Search, Traits
from mountgate.trial.subject import Subject
from mountgate.verdict.results import CONTROL
from mountgate.writer import updates
from mountgate.writer.hazards import Update

_ROWS_TRIED = 3


def _case(hazards: Iterable[str]) -> Case:
    return Case((Step("judge", tuple(hazards)),))


class _CombinationSearch(Search):
    kind: ClassVar[type[Combination]]
    table: ClassVar[tuple[str, str]]
    """The file of its rows, and the scenario that runs them."""
    rarely: ClassVar[tuple[str, ...]] = ()
    """Dimensions that take long."""

    def draw(self, dice: Dice) -> Case:
        drawn, density = self.kind(), dice.pick((25, 45, 70))
        for dimension, hazards in self.kind.dimensions.items():
            if dice.chance(25 if dimension in self.rarely else density):
                more = drawn.plus([dice.pick([*hazards])])
                drawn = more if more.is_possible else drawn
        return _case(drawn)

    def traits(self, case: Case) -> Traits:
        return frozenset(case.steps[0].arguments)

    def smaller(self, case: Case) -> Iterable[Case]:
        hazards = self.kind(case.steps[0].arguments)
        return [_case(hazards.without(name)) for name in hazards]

    def relevant(self, case: Case, failure: Failure) -> Case:
        """The judge has found the smallest cause by itself."""
        if not (cause := getattr(failure.error, "hazards", ())):
            return case
        return _case(name for name, phrase in self.phrases.items() if phrase in cause)

    def catalogued(self, traits: Traits) -> Iterable[tuple[Traits, str]]:
        file, scenario = self.table
        rows = self.kind.table((SUITE / "scenarios" / file).read_text())
        ids = sorted(
            (id for id, row in rows.items() if traits <= row), key=lambda id: len(rows[id])
        )
        return [(traits, f"{scenario}/{id}") for id in ids[:_ROWS_TRIED]]


class DeadNodeSearch(_CombinationSearch):
    examples, fixture, share = "dead node", "dead_nodes", 4
    kind, table = Hazards, ("combined.tsv", "combined/node")
    phrases: ClassVar = {name: hazard.phrase for name, hazard in Hazards.hazards.items()}

    def __init__(self, profile: str, subject: Subject) -> None:
        super().__init__(profile, subject)
        self._attempts: Attempts[dead_nodes.Attempt] = Attempts()

    def catalogued(self, traits: Traits) -> Iterable[tuple[Traits, str]]:
        return [*[(traits, CONTROL)] * (not traits), *super().catalogued(traits)]

    def opened(self, case: Case, alone: bool) -> contextlib.AbstractContextManager[object]:
        @contextlib.contextmanager
        def build(hazards: Hazards) -> Iterator[DeadNode]:
            with self.pool.dead_machine(self.subject, plan_for(hazards)) as machine:
                yield DeadNode(self.admitted(machine, case))

        return contextlib.nullcontext(DeadNodes(build, self._attempts))


class UpdateSearch(_CombinationSearch):
    examples, fixture, share = "update", "updates", 2
    kind, table, rarely = Update, ("payloads.tsv", "payloads/update"), ("interruption", "count")
    phrases: ClassVar = {name: hazard.phrase for name, hazard in Update.hazards.items()}

    def __init__(self, profile: str, subject: Subject) -> None:
        super().__init__(profile, subject)
        self._attempts: Attempts[updates.Failure | None] = Attempts()

    def needs(self, case: Case) -> list[str]:
        is_killed = not self.traits(case).isdisjoint({"killed", "superseded"})
        return ["second-id", "stepping", *["own-node"] * is_killed]

    @contextlib.contextmanager
    def opened(self, case: Case, alone: bool) -> Iterator[object]:
        shared = not alone and "own-node" not in self.needs(case)

        @contextlib.contextmanager
        def new_node() -> Iterator[Node]:
            with self.pool.live_machine(self.subject, shared=shared, stepped=True) as machine:
                yield Node(self.admitted(machine, case))

        with new_node() as node:
            yield Updates(node, new_node, self._attempts)
