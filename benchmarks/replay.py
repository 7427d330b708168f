"""What `replay` costs on large inputs. Run it on an idle machine, with helm and kustomize.

python -m benchmarks.replay
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml

from mountgate.kube.manifest.load import MOST_VALUES
from tests.image_archives import docker_save, member, tar
from tests.test_replay_claims import app, claim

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


def claims(count: int) -> Iterator[str]:
    for number in range(count):
        name = f"app-{number}"
        own = {"persistentVolumeClaim": {"claimName": name}}
        documents = [
            app("own /data", own=own, name=name),
            claim(name=name),
            claim(name=f"{name}-b"),
        ]
        yield yaml.safe_dump_all(documents, explicit_start=True)


def chart(count: int, directory: Path) -> list[str]:
    (directory / "templates").mkdir()
    (directory / "Chart.yaml").write_text("{apiVersion: v2, name: a, version: 1.0.0}")
    (directory / "templates/all.yaml").write_text("".join(claims(count)))
    return [str(directory)]


def kustomization(count: int, directory: Path) -> list[str]:
    (directory / "kustomization.yaml").write_text("resources: [all.yaml]")
    (directory / "all.yaml").write_text("".join(claims(count)))
    return [str(directory)]


def image(count: int, directory: Path) -> list[str]:
    """Its files have 4 KiB each, and a mount hides a tenth of them."""
    layers = [
        gzip.compress(
            tar(*(member(f"d{n}/{k // 50}/{k}", bytes(4096)) for k in range(count // 10)))
        )
        for n in range(10)
    ]
    (directory / "a.tar").write_bytes(docker_save("a", layers))
    (directory / "a.yaml").write_text(yaml.safe_dump(app("work /d0", own=None)))
    return [str(directory / "a.yaml"), f"--images={directory}/a.tar"]


def measure(what: str, arguments: Sequence[str], manifests: Iterable[str] = ()) -> None:
    """The input is never held whole here, since a child's peak starts from its parent's."""
    command = [sys.executable, "-m", "mountgate", "replay", *arguments]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
    with process.stdin as pipe:
        pipe.writelines(manifests)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    taken, peak = time.perf_counter() - start, usage.ru_maxrss >> 10
    print(f"| {what} | {taken:.1f} s | {peak} MiB |", flush=True)


def measure_files(what: str, write: Callable[[int, Path], list[str]], count: int) -> None:
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1) as writer:
        measure(what, writer.submit(write, count, Path(directory)).result())


if __name__ == "__main__":
    print("| Input | Time | Peak of the largest process |\n|---|---|---|")
    for count in (100, 1000):
        measure(f"{count:,} workloads", ["-"], workloads(count))
        measure_files(f"A chart of {count:,} workloads with two claims each", chart, count)
        measure_files(f"A kustomization of {count // 2} such workloads", kustomization, count // 2)
        measure_files(f"An image of {300 * count:,} files", image, 300 * count)
    measure("One List of 30,000 ConfigMaps", ["-"], long_list(30_000))
    measure("Five objects, each of as many empty maps as one may have", ["-"], dense_objects(5))
