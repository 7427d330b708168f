"""How many of the built-in flaws does `explore` find, with no help from the catalogue?

    python -m benchmarks.explored_flaws [--seed N] [--seconds 60] [FLAW ...]

Each flaw gets the searches of the profiles that its scenarios are in, as its own kind of subject
would. The clock stops at the first example that fails.
"""

import argparse
import collections
import contextlib
import itertools
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from mountgate.commands.explore import session
from mountgate.errors import Unavailable, Unsupported
from mountgate.plugin import catalogue
from mountgate.run.config import RunConfig
from mountgate.trial.pool import by_profile


def first_failure(flaw: str, profiles: set[str], seed: int, seconds: float) -> float | None:
    started = time.monotonic()
    subjects = by_profile(RunConfig().subjects(f"reference+{flaw}"))
    with contextlib.ExitStack() as stack:
        turns = []
        for search in session.searches(subjects, sorted(profiles)):
            stack.callback(search.pool.close)
            search.prepare()
            turns += [(search, search.cases(seed))] * search.share
        for search, cases in itertools.cycle(turns):
            failure = None
            with contextlib.suppress(Unavailable, Unsupported):
                failure = search.attempt(next(cases))
            if (spent := time.monotonic() - started) > seconds:
                break
            if failure:
                return spent
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flaws", nargs="*")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60)
    parsed = parser.parse_args()
    profiles = collections.defaultdict(set)
    for declared in catalogue.load(()).values():
        for flaw in declared.catches:
            profiles[flaw].add(declared.profile)
    flaws, times = parsed.flaws or sorted(profiles), {}
    with ProcessPoolExecutor(2) as workers:
        search = partial(first_failure, seed=parsed.seed, seconds=parsed.seconds)
        found = workers.map(search, flaws, map(profiles.get, flaws))
        for flaw, seconds in zip(flaws, found, strict=True):
            print(f"{flaw:40} {'missed' if seconds is None else f'{seconds:.1f} s'}", flush=True)
            times[flaw] = seconds
    caught = [seconds for seconds in times.values() if seconds is not None]
    print(f"{len(caught)} of {len(times)} found, in a median of {statistics.median(caught):.1f} s")
    print("missed:", ", ".join(flaw for flaw, seconds in times.items() if seconds is None))


if __name__ == "__main__":
    main()
