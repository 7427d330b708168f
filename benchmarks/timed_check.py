"""Run `mountgate check` from a source tree, and time it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

TOP = Path(__file__).parent.parent


class TimedCheck(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the whole machine, since nobody waits for the processes that die with a node."""
    results: dict[str, Any]
    """By id."""


def _busy_seconds() -> float:
    user, nice, system, _, _, irq, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft) / os.sysconf("SC_CLK_TCK")


def mountgate(tree: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Bytecode is cached, as it is for an installed package."""
    environment = os.environ | {"PYTHONPATH": str(tree), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "mountgate", *arguments]
    return subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True)


def check(tree: Path, *options: str) -> TimedCheck:
    start, busy = time.perf_counter(), _busy_seconds()
    done = mountgate(tree, "check", *options, "--json", "-")
    taken, busy = time.perf_counter() - start, _busy_seconds() - busy
    if done.returncode not in (0, 1):
        sys.exit(f"`check` in {tree} gave no verdict.\n{done.stderr}")
    results = json.loads(done.stdout)["results"]
    return TimedCheck(taken, busy, {result["id"]: result for result in results})
