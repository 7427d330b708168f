"""The profiles that there are."""

import importlib

from mountgate.trial.pool import Pool
from mountgate.trial.profile import Profile

_PACKAGES = [
    "mountgate.writer",
    "mountgate.mounts",
    "mountgate.teardown",
    "mountgate.csi",
]
"""Each has a module `profile`, with a `PROFILE`. A new profile needs only its line here."""

_LOADED: list[Profile] = [importlib.import_module(f"{name}.profile").PROFILE for name in _PACKAGES]
PROFILES = {profile.name: profile for profile in _LOADED}
TABLES = {prefix: table for profile in _LOADED for prefix, table in profile.tables.items()}


def try_out(pool: Pool) -> None:
    """Fail once, and clearly, if a subject cannot be judged at all."""
    for name, subject in pool.subjects.items():
        if check := PROFILES[name].try_out:
            check(pool, subject)
