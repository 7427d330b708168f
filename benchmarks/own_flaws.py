"""Run the own flaw of each hazard of a dead node against every hazard, one at a time.

python -m benchmarks.own_flaws [HAZARD ...]
"""

import contextlib
import sys

from mountgate.errors import Violation
from mountgate.harness import DeadNode
from mountgate.run.config import builtin
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.planting.root import plan_for
from mountgate.trial.pool import Pool
from scenarios.test_combined import FLAWS

_ABORT_AFTER = 0.3


def _fails(pool: Pool, flaw: str, hazards: Hazards) -> bool:
    subject = builtin(f"reference+{flaw}")
    with pool.dead_machine(subject, plan_for(hazards)) as machine:
        node = DeadNode(machine)
        node.plant(*hazards, patience=_ABORT_AFTER)
        try:
            if not (result := node.teardown()).is_clean and hazards.stops:
                node.release()
                result = node.teardown()
            node.assert_never_blocked()
            result.assert_clean()
            result.assert_honest()
        except Violation:
            return True
    return False


def _case(name: str, flaw: str) -> Hazards | None:
    """Return the hazard, with those that the flaw needs besides its own."""
    case = Hazards([name, *FLAWS.get(flaw, ())])
    return next((each for each in (case, case.plus(["linked-root"])) if each.is_possible), None)


def _is_case_of(name: str, plainer: str) -> bool:
    return name == plainer or (bool(name) and _is_case_of(Hazards.hazards[name].simpler, plainer))


def main(owners: list[str]) -> None:
    tried = strays = 0
    print("| hazard | exposes its flaw | so do its cases | and these |\n|---|---|---|---|")
    with contextlib.closing(Pool()) as pool:
        for owner in owners:
            flaw = Hazards.hazards[owner].flaw
            cases = {name: case for name in Hazards.hazards if (case := _case(name, flaw))}
            cases = {
                name: case for name, case in cases.items() if name == owner or owner not in case
            }
            failing = [name for name, case in cases.items() if _fails(pool, flaw, case)]
            special = [name for name in failing if name != owner and _is_case_of(name, owner)]
            others = [name for name in failing if not _is_case_of(name, owner)]
            tried, strays = tried + len(cases) - 1, strays + len(others)
            cells = (owner, "yes" if owner in failing else "NO", *map(" ".join, (special, others)))
            print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\n{strays} of {tried} runs with another hazard exposed a flaw that it is no case of.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(Hazards.hazards))
