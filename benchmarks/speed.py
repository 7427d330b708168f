"""Time the reference beside the last release and a bare bubblewrap. Run it on an idle machine."""

import argparse
import contextlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.timed_check import TOP, TimedCheck, check, mountgate
from mountgate.harness import Cycles, DeadNode, Node, Volume
from mountgate.node.planting.roots import RootPlan
from mountgate.run.config import builtin
from mountgate.trial.pool import Pool

RELEASE = "f5e8880"
RELEASED = (TOP / "tests" / "released" / RELEASE / "ids.txt").read_text().split()
BWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true"
TABLES = ("combined/", "payloads/")
"""Their rows are far larger cases, which the median scenario leaves out."""
REFERENCE = builtin("reference")


def seconds(work: Callable[[], object], runs: int) -> float:
    """The median."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def bubblewrap() -> float:
    return seconds(partial(subprocess.run, BWRAP.split(), check=True, capture_output=True), 100)


def selection(tree: Path, wanted: Sequence[str]) -> str:
    """Return a short -k expression for these ids, since pytest is slow with a long one."""
    ids = [line.split()[0] for line in mountgate(tree, "list").stdout.splitlines()]
    others = sorted({*ids} - {*wanted})
    if len(wanted) < len(others):
        longer = [id for id in others if any(each in id for each in wanted)]
        return " and not ".join([f"({' or '.join(wanted)})", *longer])
    text, starts = " ".join(wanted), set()
    for id in others:
        candidates = (id[:end] for end in range(id.index("/") + 1, len(id)))
        starts.add(next((start for start in candidates if start not in text), id))
    return f"not ({' or '.join(sorted(starts))})" if starts else ""


def passing(tree: Path, keyword: str, wanted: Sequence[str]) -> TimedCheck:
    run = check(tree, "-k", keyword)
    passed = {id for id, result in run.results.items() if result["outcome"] == "passed"}
    if odd := ({*wanted} ^ run.results.keys()) | (run.results.keys() - passed):
        sys.exit(f"In {tree}, these are missing, extra or did not pass: {', '.join(sorted(odd))}")
    return run


def median_scenario(run: TimedCheck) -> float:
    times = [result["seconds"] for id, result in run.results.items() if not id.startswith(TABLES)]
    return float(statistics.median(times))


def row(what: str, pairs: Sequence[tuple[float, float]], unit: str) -> str:
    """Each ratio is taken within one round, since a shared machine's speed drifts."""
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios = [one / other for one, other in pairs]
    ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    return f"| {what} | {ours:.1f} {unit} | {theirs:.1f} {unit} | {ratio} |"


def beside_release(wanted: Sequence[str], rounds: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=TOP)
        subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
        trees = {"this tree": TOP, RELEASE: Path(directory)}
        keywords = {name: selection(tree, wanted) for name, tree in trees.items()}
        for tree in trees.values():  # To compile what the nodes import.
            check(tree, "-k", "control or csi-flags")
        runs: dict[str, list[TimedCheck]] = {name: [] for name in trees}
        medians: dict[str, list[tuple[float, float]]] = {name: [] for name in trees}
        for number in range(rounds):
            for name in sorted(trees, reverse=number % 2 == 1):
                before = bubblewrap()
                runs[name].append(run := passing(trees[name], keywords[name], wanted))
                unit = statistics.mean([before, bubblewrap()])
                medians[name].append((median_scenario(run) * 1000, unit * 1000))
                print(f"Round {number + 1}, {name}: {run.seconds:.1f} s", file=sys.stderr)
    pairs = list(zip(*runs.values(), strict=True))
    yield "| | This | Compared with | Ratio (least to most) |\n|---|---|---|---|"
    walls = [(ours.seconds, theirs.seconds) for ours, theirs in pairs]
    yield row(f"{len(wanted)} released scenarios, beside {RELEASE}", walls, "s")
    cpus = [(ours.cpu_seconds, theirs.cpu_seconds) for ours, theirs in pairs]
    yield row("The machine's CPU time in those runs", cpus, "s")
    for name, times in medians.items():
        yield row(f"The median scenario of {name}, beside bubblewrap", times, "ms")


def updates(pool: Pool, cycles: int = 10, keys: int = 1, volumes: int = 1) -> int:
    """A scenario of the usual kind. Returns the peak KiB of the harness and the node agent."""
    with pool.live_machine(REFERENCE) as machine:
        node = Node(machine)
        names = [f"key-{number}" for number in range(keys)]
        all_volumes = [
            Volume("secret", dict.fromkeys(names, b"0"), f"v{n}") for n in range(volumes)
        ]
        pod = node.run(*(volume.at(f"/data/{volume.name}") for volume in all_volumes))
        for cycle in Cycles(node, cycles):
            for volume in all_volumes:
                pod.stage(volume, dict.fromkeys(names, b"%d" % cycle))
            node.sync()
            assert list(pod.files("/data").values()) == [b"%d" % cycle] * keys * volumes
        status = machine.sandbox.call(Path(f"/proc/{machine.agent}/status").read_text)
    agent = int(status.partition("VmHWM:")[2].split()[0])
    return agent + resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def whole_teardown(pool: Pool, mounts: int) -> None:
    with pool.dead_machine(REFERENCE, RootPlan()) as machine:
        dead_node = DeadNode(machine)
        dead_node.secrets(mounts)
        dead_node.teardown().assert_clean()


def growth(pool: Pool) -> Iterator[str]:
    memory = [updates(pool, cycles=count) / 1024 for count in (100, 10_000)]
    yield "| ten times the | from | to | factor |\n|---|---|---|---|"
    for what, small, work in [
        ("cycles", 100, lambda size: updates(pool, cycles=size)),
        ("keys", 300, lambda size: updates(pool, keys=size)),
        ("volumes", 30, lambda size: updates(pool, volumes=size)),
        ("mounts", 1000, lambda size: whole_teardown(pool, size)),
    ]:
        low, high = (seconds(partial(work, size), 3) for size in (small, 10 * small))
        yield f"| {what} | {small}: {low:.2f} s | {10 * small}: {high:.2f} s | {high / low:.1f} |"
    yield f"\nPeak memory: {memory[0]:.1f} MiB at 100 cycles, {memory[1]:.1f} MiB at 10,000."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how often each tree runs")
    parser.add_argument(
        "--sample",
        type=int,
        default=1,
        metavar="N",
        help="run only every Nth released scenario, which gives start-up more weight",
    )
    parser.add_argument(
        "--growth", action="store_true", help="instead, time scenarios that are ten times as large"
    )
    options = parser.parse_args()
    if options.growth:
        with contextlib.closing(Pool()) as pool:
            print(*growth(pool), sep="\n")
    else:
        print(*beside_release(RELEASED[:: options.sample], options.rounds), sep="\n")


if __name__ == "__main__":
    main()
