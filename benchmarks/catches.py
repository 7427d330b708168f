"""Count how often stepping catches writers that never sleep, and how often it blames sound ones.

python -m benchmarks.catches [RUNS]
"""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks import slips
from mountgate.harness import Cycles, Node
from mountgate.run.config import RunConfig, builtin
from mountgate.trial.pool import Pool
from mountgate.trial.subject import DEFAULT_CYCLES, Subject
from mountgate.writer.hazards import Update
from mountgate.writer.options import WriterOptions
from mountgate.writer.stepped_volume import SteppedVolume
from scenarios.test_leaks import test_updates_leave_nothing
from tools.extend_table import UPDATES

Scenario = Callable[[Node], None]

FLAWS = {
    "rewrites-single-change": {"same-length"},
    "unlinks-before-linking": {"same-length"},
    "leaves-payload-in-tmp": {"same-length"},
    "compares-as-text": {"not-text"},
    "stages-secret-openly": {"private", "root-group"},
    "takes-group-zero-for-unset": {"private", "root-group"},
    "removes-file-mount-points": {"file-apart"},
}
"""Each is tried on the first row of the table that has these hazards."""


def _row(update: Update, node: Node) -> None:
    SteppedVolume(node, update).judge()


def _growth(node: Node) -> None:
    test_updates_leave_nothing(node, Cycles(node, DEFAULT_CYCLES), "secret")


def _fails(pool: Pool, subject: Subject, scenario: Scenario) -> bool:
    with pool.live_machine(subject, stepped=True) as machine:
        try:
            with (node := Node(machine)).harm_judged():
                scenario(node)
        except AssertionError:
            return True
    return False


def _rejections(pool: Pool, subject: Subject, scenarios: Iterable[Scenario], runs: int) -> int:
    return sum(any(_fails(pool, subject, each) for each in scenarios) for _ in range(runs))


def _sound(directory: Path) -> dict[str, Subject]:
    found = {"reference": builtin("reference")}
    for name, source in slips.sources("writer").items():
        if "." in name:
            (directory / name).mkdir()
            command = WriterOptions(slips.built(directory / name, *source))
            (found[name],) = RunConfig((command,)).subjects()
    return found


def main(runs: int) -> None:
    rows = {
        flaw: next(row for row in UPDATES.rows().values() if row >= hazards)
        for flaw, hazards in FLAWS.items()
    }
    every = [*(partial(_row, row) for row in dict.fromkeys(rows.values())), _growth]
    print(f"| writer | rejected, of {runs} |\n|---|---|")
    with tempfile.TemporaryDirectory() as directory, contextlib.closing(Pool()) as pool:
        for flaw, row in rows.items():
            subject = builtin(f"reference+{flaw}")
            print(f"| {flaw} | {_rejections(pool, subject, [partial(_row, row)], runs)} |")
        for name, subject in _sound(Path(directory)).items():
            print(f"| {name} | {_rejections(pool, subject, every, runs)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
