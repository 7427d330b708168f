"""What `replay` costs on large inputs. Run it on an idle machine.

python -m benchmarks.replay
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from mountgate.kube.manifest.load import MOST_VALUES

EXAMPLE = (Path(__file__).parent.parent / "examples/manifests/stale-subpath.yaml").read_text()


def workloads(count: int) -> Iterator[str]:
    for number in range(count):
        yield EXAMPLE.replace("name: config}", f"name: config-{number}}}") + "---\n"


def long_list(count: int) -> Iterator[str]:
    yield f"{EXAMPLE}---\nkind: List\nitems:\n"
    for number in range(count):
        yield f"- {{kind: ConfigMap, metadata: {{name: c{number}}}, data: {{a: {'x' * 2000}}}}}\n"


def dense_objects(count: int) -> Iterator[str]:
    yield EXAMPLE
    for _ in range(count):
        yield f"---\nkind: Service\nports: [{'{},' * (MOST_VALUES - 10)}]\n"


def measure(what: str, manifests: Iterator[str]) -> None:
    """The input is never held whole here, since a child's peak starts from its parent's."""
    command = [sys.executable, "-m", "mountgate", "replay", "-"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
    with process.stdin as pipe:
        size = sum(map(pipe.write, manifests)) / 2**20
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    taken, peak = time.perf_counter() - start, usage.ru_maxrss >> 10
    print(f"| {what} | {size:.1f} MiB | {taken:.1f} s | {peak} MiB |", flush=True)


if __name__ == "__main__":
    print("| Input | Size | Time | Peak of the largest process |\n|---|---|---|---|")
    measure("100 workloads", workloads(100))
    measure("1,000 workloads", workloads(1000))
    measure("One List of 30,000 ConfigMaps", long_list(30_000))
    measure("Five objects, each of as many empty maps as one may have", dense_objects(5))
