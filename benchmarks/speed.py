"""What a scenario costs beside a bare bubblewrap, and how that grows. Run it on an idle machine.

python -m benchmarks.speed                 all of it
python -m benchmarks.speed bubblewrap     only the first table
"""

import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mountgate.harness import Cycles, DeadNode, Node, Volume
from mountgate.kube.kubelet import releases
from mountgate.node.planting.roots import RootPlan
from mountgate.run.config import builtin
from mountgate.teardown.options import TeardownOptions
from mountgate.trial.driver import protocol
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject
from mountgate.trial.surroundings import Surroundings

BWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true"
MOUNTGATE = [sys.executable, "-m", "mountgate"]
WITHOUT_TABLE = "not (combined or payloads)"
"""The rows of the tables are far larger cases, which benchmarks.steadiness times."""
REFERENCE = builtin("reference")


def seconds(work: Callable[[], object], runs: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def quietly(*command: str) -> Callable[[], object]:
    return lambda: subprocess.run(command, check=True, capture_output=True)


def one_round() -> dict[str, float]:
    """Bubblewrap is timed before, between and after, since a shared machine's speed drifts."""
    bubblewrap = partial(seconds, quietly(*BWRAP.split()), 100)
    units = [bubblewrap()]
    with tempfile.NamedTemporaryFile() as report:
        quietly(*MOUNTGATE, "check", "-k", WITHOUT_TABLE, "--json", report.name)()
        results = json.loads(Path(report.name).read_text())["results"]
    units.append(bubblewrap())
    whole = seconds(quietly(*MOUNTGATE, "check", "-k", WITHOUT_TABLE, "-n", "2"))
    return {
        "bubblewrap": statistics.mean([*units, bubblewrap()]),
        "the median scenario": statistics.median(result["seconds"] for result in results),
        f"`check -n 2`, for each of {len(results)} scenarios": whole / len(results),
        "`mountgate --help`": seconds(quietly(*MOUNTGATE, "--help"), 9),
    }


def beside_bubblewrap() -> Iterator[str]:
    rounds = [one_round() for _ in range(5)]
    yield "| | time | bubblewraps | least to most |\n|---|---|---|---|"
    for what in rounds[0]:
        taken = statistics.median(times[what] for times in rounds)
        least, _, middle, _, most = sorted(times[what] / times["bubblewrap"] for times in rounds)
        yield f"| {what} | {taken * 1000:.1f} ms | {middle:.1f} | {least:.1f} to {most:.1f} |"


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


def teardown(pool: Pool, subject: Subject, mounts: int) -> float:
    """Returns the time of the teardown alone."""
    with pool.dead_machine(subject, RootPlan()) as machine:
        dead_node = DeadNode(machine)
        dead_node.secrets(mounts)
        taken = seconds(lambda: machine.driver.request(protocol.Teardown()))
        assert not dead_node.call(os.listdir, dead_node.root.real)
    return taken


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


def beside_kubeadm(pool: Pool) -> Iterator[str]:
    reset = TeardownOptions(f"{releases.install('1.34.3')}/kubeadm reset -f")
    (kubeadm,) = reset.subjects(Surroundings())
    for name, subject in {"the reference": REFERENCE, "kubeadm 1.34.3": kubeadm}.items():
        taken = statistics.median(teardown(pool, subject, 10_000) for _ in range(3))
        yield f"10,000 mounts, {name}: {taken:.2f} s"


if __name__ == "__main__":
    with contextlib.closing(Pool()) as shared:
        others = () if sys.argv[1:] else (growth(shared), beside_kubeadm(shared))
        for section in (beside_bubblewrap(), *others):
            print(*section, "", sep="\n", flush=True)
