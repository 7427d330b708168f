"""Whether full reference runs, four at a time on busy cores, all give the same outcomes.

python -m benchmarks.steadiness [RUNS]
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.load import busy_cores


def main(runs: int) -> int:
    seen: Counter[tuple[tuple[str, str], ...]] = Counter()
    with busy_cores(), tempfile.TemporaryDirectory() as directory:
        for run in range(1, runs + 1):
            report = Path(directory, f"{run}.json")
            check = [sys.executable, "-m", "mountgate", "check", "-n", "4", "--level", "strict"]
            done = subprocess.run([*check, "--json", report], capture_output=True, text=True)
            results = json.loads(report.read_text())["results"]
            seen[tuple((result["id"], result["outcome"]) for result in results)] += 1
            print(f"{run}: {done.stdout.strip()}", flush=True)
    print(f"{runs} runs gave {len(seen)} distinct set of outcomes.")
    return len(seen) != 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 50))
