"""Do the kubernetes-1.34 model and the real release fail the same walks, at the same step?

    sudo python -m benchmarks.agreement [--walks 300] [--seed N] [--workers 4]

No walk is steered round a known defect. Two outcomes agree if both pass, or both fail at one step
with one symptom.
"""

import argparse
import collections
import contextlib
import itertools
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from mountgate.commands.explore.scenario import Scenario
from mountgate.errors import SetupError
from mountgate.mounts.search.walks import WalkSearch
from mountgate.run.config import RunConfig, builtin
from mountgate.run.subjects.kubernetes import KubernetesOptions
from mountgate.trial.examples import Example
from mountgate.trial.search import Search


def _outcome(search: Search, case: Example) -> tuple[object, str]:
    failure = search.attempt(case)
    return (failure and (failure.step, failure.error.symptom)), str(
        failure.error
    ) if failure else "passed"


def compare(worker: int, workers: int, walks: int, seed: int) -> collections.Counter[str]:
    kubelet, _ = RunConfig((KubernetesOptions(kubernetes="1.34.3"),)).subjects()
    real = WalkSearch("mounts", kubelet)
    model = WalkSearch("mounts", builtin("kubernetes-1.34"))
    counts = collections.Counter[str]()
    with (
        contextlib.closing(real.pool),
        contextlib.closing(model.pool),
    ):
        real.prepare()
        for number, case in itertools.islice(enumerate(real.cases(seed)), worker, walks, workers):
            try:
                (seen, words), (modelled, its_words) = _outcome(real, case), _outcome(model, case)
            except SetupError as error:
                seen, words, modelled, its_words = "error", str(error), None, ""
            verdict = "both fail" if seen else "both pass"
            verdict = verdict if seen == modelled else "error" if seen == "error" else "differ"
            counts[verdict] += 1
            print(number, verdict, flush=True)
            if seen != modelled:
                scenario = Scenario(real, case)
                print(f"real: {words}", f"model: {its_words}", *scenario.steps, sep="\n")
                print(*scenario.manifests.values(), flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--walks", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=4)
    parsed = parser.parse_args()
    with ProcessPoolExecutor(parsed.workers) as pool:
        counts = pool.map(partial(compare, **vars(parsed)), range(parsed.workers))
        print(dict(sum(counts, collections.Counter[str]())))


if __name__ == "__main__":
    main()
