"""Judge the suite itself, from the runs of its scenarios against their flaws."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from mountgate.trial.combinations import Combination, Hazard
from mountgate.trial.culprits import UNWATCHED
from mountgate.verdict.results import Result, Verdict

Tables = Mapping[str, type[Combination]]
"""By how the ids of their rows start."""


class Selfcheck(NamedTuple):
    pairs: list[Result]
    """The runs in which this machine had the means to catch the flaw."""
    unnamed_flaws: list[str]
    proven_hazards: list[str]
    unproven_hazards: dict[str, str]
    """Each with the reason."""
    misblamed: list[Result]
    """The runs with harm in which the culprit that was named is not the flaw's true one."""

    @property
    def missed(self) -> list[Result]:
        return [pair for pair in self.pairs if not is_catch(pair)]

    @property
    def verdict(self) -> Verdict:
        has_run = any(pair.outcome not in ("skipped", "error") for pair in self.missed)
        if self.unnamed_flaws or self.unproven_hazards or self.misblamed or has_run:
            return "rejected"
        return "inconclusive" if self.missed else "accepted"


def is_catch(result: Result) -> bool:
    """Tell whether a flaw was caught. A crash or a time-out needs no assertion, so is no catch."""
    return result.outcome == "failed" and result.cause == "assertion"


def _is_fair_trial(pair: Result) -> bool:
    return is_catch(pair) or not (pair.missing_facility or pair.method == "before-and-after")


def true_culprits(table: str) -> dict[str, str]:
    """Read scenarios/culprits.tsv, and return the pattern for each flaw."""
    rows = (line.split("\t") for line in table.splitlines() if line and not line.startswith("#"))
    return {flaw: pattern for pattern, flaws in rows for flaw in flaws.split()}


def _is_misblamed(pair: Result, culprits: Mapping[str, str]) -> bool:
    pattern = culprits.get(pair.flaw or "")
    if not pair.harm or pair.culprit == [UNWATCHED]:
        return False
    return not (pattern and pair.culprit and re.search(pattern, pair.culprit[0]))


def judge(
    pairs: Sequence[Result],
    tables: Tables,
    every_flaw: Collection[str] = (),
    culprits: Mapping[str, str] | None = None,
) -> Selfcheck:
    """Judge what has run. With `every_flaw` that was all, so no flaw or hazard may be untried."""
    tried = {pair.flaw for pair in pairs}
    doubts: dict[str, str] = {}
    for name, doubt in _doubts(pairs, tables, is_whole=bool(every_flaw)):
        doubts[name] = doubts.get(name) or doubt  # Two tables may each have a hazard of this name.
    return Selfcheck(
        [pair for pair in pairs if _is_fair_trial(pair)],
        [flaw for flaw in every_flaw if flaw not in tried],
        [name for name, doubt in doubts.items() if not doubt],
        {name: doubt for name, doubt in doubts.items() if doubt},
        [pair for pair in pairs if culprits and _is_misblamed(pair, culprits)],
    )


def _doubts(pairs: Sequence[Result], tables: Tables, is_whole: bool) -> Iterator[tuple[str, str]]:
    """Yield each hazard that could be tried, and why it is not proven, or an empty string."""
    for prefix, table in tables.items():
        rows = [pair for pair in pairs if pair.id.startswith(prefix)]
        for name, hazard in table.hazards.items():
            trials = [row for row in rows if row.flaw == hazard.flaw]
            if fair := [row for row in trials if _is_fair_trial(row) and row.outcome != "skipped"]:
                yield name, min((_doubt(hazard, row) for row in fair), key=len)
            elif is_whole and not trials:
                untried = f"no scenario is run against {hazard.flaw}"
                yield name, untried if hazard.flaw else "it names no flaw"


def _doubt(hazard: Hazard, row: Result) -> str:
    """A hazard is proven if it is in the smallest cause for which its own flaw fails a row.

    The search for that cause has then seen the flaw pass without the hazard, and with the
    `simpler` one in its place. So something was planted, and it was not the plainer thing.
    """
    if not is_catch(row):
        return f"{row.id} does not catch {hazard.flaw}"
    if hazard.phrase not in row.hazards:
        return f"{hazard.flaw} fails without it, with {' + '.join(row.hazards)}"
    return ""
