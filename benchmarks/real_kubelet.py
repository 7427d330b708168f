"""Time the real kubelet, beside the first release. Run it as root, on an idle machine.

python -m benchmarks.real_kubelet             the released scenarios, and then the whole catalogue
python -m benchmarks.real_kubelet released    only the first
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mountgate.kube.kubelet import releases

TOP = Path(__file__).parent.parent
RELEASE = "277d25a"
REAL = ("--kubernetes", "1.34.3")


def busy_seconds() -> float:
    """Of the whole machine, since nobody here waits for what a container runtime starts."""
    user, nice, system, _, _, irq, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft) / os.sysconf("SC_CLK_TCK")


def timed(what: str, tree: Path, *options: str) -> tuple[float, dict[str, str]]:
    """Print a row, and return the seconds and each scenario's outcome."""
    command = [sys.executable, "-m", "mountgate", "check", *options, "--json", "-"]
    start, busy = time.perf_counter(), busy_seconds()
    done = subprocess.run(
        command, cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)}, capture_output=True
    )
    taken, busy = time.perf_counter() - start, busy_seconds() - busy
    report = json.loads(done.stdout)
    cells = (what, len(report["results"]), report["verdict"], f"{taken:.0f} s", f"{busy:.0f} s")
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return taken, {result["id"]: result["outcome"] for result in report["results"]}


def main(is_whole: bool) -> None:
    releases.install(REAL[1])
    print("| Run | Scenarios | Verdict | Time | CPU |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=TOP)
        subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
        before, released = timed(f"{RELEASE}, with -n 2", Path(directory), *REAL, "-n", "2")
    now, outcomes = timed("The same scenarios today", TOP, *REAL, "-k", " or ".join(released))
    if is_whole:
        timed("The whole catalogue", TOP, *REAL)
        timed("The whole catalogue, on the reference", TOP)
    changed = [id for id in released if outcomes[id] != released[id]]
    print(
        f"\nToday takes {now / before:.2f} of the time. Outcomes that differ: {changed or 'none'}."
    )


if __name__ == "__main__":
    main(is_whole=not sys.argv[1:])
