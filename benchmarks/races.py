"""Count how often racing readers catch a 1 ms window, and how often they fail the reference.

python -m benchmarks.races [RUNS]
"""

import contextlib
import sys
from collections.abc import Callable
from functools import partial

from benchmarks.load import busy_cores
from mountgate.harness import Cycles, Node
from mountgate.run.config import builtin
from mountgate.trial.pool import Pool
from mountgate.trial.subject import DEFAULT_CYCLES
from scenarios import test_atomicity as races

Scenario = Callable[[Node, Cycles], None]

PAIRS: dict[str, tuple[Scenario, str]] = {
    "partial": (partial(races.test_values_are_never_partial, kind="secret"), "writes-in-place"),
    "missing": (
        partial(races.test_keys_are_never_missing, kind="secret"),
        "unlinks-before-linking",
    ),
    "backwards": (partial(races.test_keys_change_together, kind="secret"), "renames-key-by-key"),
    "mode": (races.test_mode_is_never_wrong, "sets-access-after-swap"),
    "group": (partial(races.test_group_is_never_wrong, kind="secret"), "sets-access-after-swap"),
}


def failures(pool: Pool, scenario: Scenario, sut: str, runs: int) -> int:
    failed = 0
    for _ in range(runs):
        with pool.live_machine(builtin(sut)) as machine:
            node = Node(machine)
            try:
                scenario(node, Cycles(node, DEFAULT_CYCLES))
            except AssertionError:
                failed += 1
    return failed


def main(runs: int) -> None:
    print(f"| anomaly | cores | caught, of {runs} | false alarms, of {runs} |\n|---|---|---|---|")
    with contextlib.closing(Pool()) as pool:
        for state, load in {"idle": contextlib.nullcontext, "busy": busy_cores}.items():
            with load():
                for anomaly, (scenario, flaw) in PAIRS.items():
                    caught = failures(pool, scenario, f"reference+{flaw}", runs)
                    alarms = failures(pool, scenario, "reference", runs)
                    print(f"| {anomaly} | {state} | {caught} | {alarms} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
