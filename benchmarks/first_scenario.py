"""Time `matrix` from its start to the end of one short scenario, under emulation.

python -m benchmarks.first_scenario [ROW...]
"""

import json
import statistics
import sys
import time

from benchmarks.timed_check import TOP, mountgate

_RUNS = 3
_OPTIONS = ("-k", "control/", "--accel", "tcg", "--json", "-")


def _seconds(row: str) -> tuple[float, float]:
    """Return the whole command's time, and that without the scenario itself."""
    start = time.perf_counter()
    done = mountgate(TOP, "matrix", row, *_OPTIONS)
    taken = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{row} was not accepted.\n{done.stderr}")
    (result,) = json.loads(done.stdout)["rows"][0]["report"]["results"]
    return taken, taken - result["seconds"]


if __name__ == "__main__":
    for name in sys.argv[1:] or ["debian-5.10", "debian-7.3"]:
        _seconds(name)  # This fills the cache.
        whole, rest = map(
            statistics.median, zip(*(_seconds(name) for _ in range(_RUNS)), strict=True)
        )
        print(f"{name}: {whole:.1f} s in all, and {rest:.1f} s without the scenario")
