"""Choose the scenarios of --quick by what they catch for their time, and write quick.tsv.

python -m tools.choose_quick REPORT.json ...

Each report is a whole run of a sound program, and tells what the scenarios cost. Give one for each
profile, and for CSI one for each kind of volume. The choice stays within the budget of them all.
"""

import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mountgate.locations import SUITE
from mountgate.plugin import catalogue
from mountgate.run import quick
from mountgate.run.profiles import TABLES
from mountgate.run.simplest.cases import CASES
from mountgate.teardown.hazards import Hazards
from mountgate.trial.combinations import Combination
from mountgate.trial.declaration import Declaration

MEASURED = SUITE / "benchmarks" / "quick_catches.tsv"
"""A faulty program, and a scenario that was seen to reject it. benchmarks/quick.py adds to it."""

_TIME = 0.10
"""The share of a whole run. The rest of a sixth is for starting, and for other programs' habits."""
_COUNT = {"teardown": 0.11}
_USUAL_COUNT = 0.15
"""A program that is slow to start takes as long in every scenario."""
_FILES = {
    "combined/node/": "combined.tsv",
    "payloads/update/": "payloads.tsv",
    "csi-disks/disk/": "disks.tsv",
    "csi-shares/share/": "shares.tsv",
}
_ABOUT_HARM = ("data-loss", "too-much", "leaks", "nested", "orphans", "csi-secrets", "csi-targets")
_TURN_SLIPS_INTO_LOSS = {"same-disk", "busy", "open-file", "linked-root", "twice"}

Targets = dict[object, float]
"""What a scenario would catch, each with its worth. Only the first scenario to have it gains."""


class Budget(NamedTuple):
    """One profile of one report."""

    seconds: dict[str, float]
    count: float

    def share(self, ids: list[str]) -> float:
        """Return how much of it these scenarios use up."""
        used = [self.seconds[id] for id in ids if id in self.seconds]
        time = sum(used) / sum(self.seconds.values()) / _TIME
        return max(time, len(used) / len(self.seconds) / self.count)


def _rows() -> dict[str, Combination]:
    return {
        prefix + id: row
        for prefix, name in _FILES.items()
        for id, row in TABLES[prefix].table((SUITE / "scenarios" / name).read_text()).items()
    }


def _with_plainer(row: Combination) -> set[str]:
    names = {*row}
    for name in row:
        while name := row.hazards[name].simpler:
            names.add(name)
    return names


def _of_row(row: Combination) -> Iterator[tuple[object, float]]:
    """A hazard counts where its failure rejects, and where nothing lets the program stop early."""
    table, is_dead_node = type(row), isinstance(row, Hazards)
    can_lose = isinstance(row, Hazards) and row.can_lose_data
    may_stop = isinstance(row, Hazards) and (row.stops or row.may_refuse)
    for name in row:
        hazard = row.hazards[name]
        yield (table, name), 0.3
        if hazard.stops or not may_stop:
            if not row.why_strict:
                yield (table, name, "core"), 1
            if can_lose:
                yield (table, name, "harm"), 1.5
    if can_lose or not (is_dead_node or row.why_strict):
        for pair in itertools.combinations(sorted(_with_plainer(row)), 2):
            yield (table, *pair), 0.01 if _TURN_SLIPS_INTO_LOSS.isdisjoint(pair) else 0.08


def _targets(declared: Declaration, row: Combination | None) -> Targets:
    is_harm = declared.data_safety or declared.id.startswith(_ABOUT_HARM)
    worth = 2 if is_harm else 1 if declared.level == "core" else 0.2
    # A hazard's own flaw is listed for only one of the many rows that would catch it.
    own = {hazard.flaw for hazard in row.hazards.values()} if row is not None else set()
    targets: Targets = {flaw: worth for flaw in declared.catches if flaw not in own}
    if declared.report:
        targets[declared.report] = worth
    return targets | dict(_of_row(row) if row is not None else ())


def _budgets(paths: list[str]) -> Iterator[tuple[str, Budget]]:
    for path in paths:
        seconds: dict[str, dict[str, float]] = defaultdict(dict)
        for result in json.loads(Path(path).read_text())["results"]:
            if result["outcome"] in ("passed", "failed"):
                seconds[result["profile"]][result["id"]] = result["seconds"]
        profile = max(seconds, key=lambda name: len(seconds[name]))
        yield profile, Budget(seconds[profile], _COUNT.get(profile, _USUAL_COUNT))


def _chosen(first: list[str], targets: dict[str, Targets], budgets: list[Budget]) -> list[str]:
    """Add the scenario that gains most for its cost, for as long as one fits."""
    chosen = [*first]

    def gain(id: str, budget: Budget) -> float:
        had = {target for other in chosen if other in budget.seconds for target in targets[other]}
        return sum(worth for target, worth in targets[id].items() if target not in had)

    def merit(id: str) -> float:
        within = [budget for budget in budgets if id in budget.seconds]
        if not within or any(budget.share([*chosen, id]) > 1 for budget in within):
            return 0
        return sum(gain(id, each) for each in within) / sum(each.share([id]) for each in within)

    while merit(best := max(targets, key=merit)):
        chosen.append(best)
    return chosen


def main(reports: list[str]) -> None:
    declarations, rows, budgets = catalogue.load(()), _rows(), [*_budgets(reports)]
    targets = {id: _targets(declared, rows.get(id)) for id, declared in declarations.items()}
    for line in MEASURED.read_text().splitlines():
        if not line.startswith("#"):
            program, id = line.split("\t")
            targets[id]["measured", program] = 20
    lines = [
        "# The scenarios of --quick, the likeliest to fail first. Made by tools/choose_quick.py."
    ]
    for profile in dict.fromkeys(declared.profile for declared in declarations.values()):
        if not (own := [budget for name, budget in budgets if name == profile]):
            sys.exit(f"No report is a run of the {profile} profile.")
        ids = [id for id, declared in declarations.items() if declared.profile == profile]
        chosen = _chosen([id for id in ids if id in CASES], {id: targets[id] for id in ids}, own)
        used = ", ".join(f"{budget.share(chosen):.0%}" for budget in own)
        print(f"{profile}: {len(chosen)} of {len(ids)} scenarios, and of each budget {used}")
        # A row takes long to shrink, and real scripts most often fail the plain cases of lost data.
        plain = [id for id in chosen if declarations[id].data_safety and id not in rows]
        lines += sorted(chosen, key=lambda id: (id not in CASES, id not in plain))
    quick.FILE.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main(sys.argv[1:])
