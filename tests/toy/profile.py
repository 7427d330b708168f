from pathlib import Path

from mountgate.trial.profile import Profile
from mountgate.trial.table_search import TableSearch

from .caches import Cache, Caches
from .options import CleanerOptions

SCENARIOS = Path(__file__).with_name("scenarios")


class CacheSearch(TableSearch):
    profiles, examples, fixture, share = ("toy",), "cache", "caches", 1
    kind, table = Cache, (SCENARIOS / "caches.tsv", "caches/is-emptied")

    def open(self, trial, case):
        return Caches(trial)


PROFILE = Profile("toy", [CleanerOptions], searches=[CacheSearch], scenarios=SCENARIOS)
