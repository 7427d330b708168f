"""Carry out `mountgate explore`: choose the searches, keep to the limits, and save the findings."""

import contextlib
import os
import random
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir

from mountgate import __version__, leftovers, options, storage
from mountgate.engine.baseline import Baseline
from mountgate.engine.config import OwnScenarios, RunConfig
from mountgate.engine.pool import Pool
from mountgate.errors import UsageError
from mountgate.explore import output
from mountgate.explore.calls import CallSearch
from mountgate.explore.catalogue import Catalogue
from mountgate.explore.combinations import DeadNodeSearch, UpdateSearch
from mountgate.explore.explorer import Explorer
from mountgate.explore.report import Ending, ExploreReport
from mountgate.explore.search import Search
from mountgate.explore.walks import WalkSearch
from mountgate.options import Options, option, repeatable
from mountgate.subjects.kind import Subject
from mountgate.text import printable

_DEFAULT_SECONDS = 60
_RETRY_SECONDS = 0.05
_SEARCHES: dict[str, list[type[Search]]] = {
    "mounts": [WalkSearch],
    "writer": [UpdateSearch, WalkSearch],
    "teardown": [DeadNodeSearch],
    "csi": [CallSearch],
}


@dataclass(frozen=True)
class Limits(Options):
    seed: int | None = option("N", "repeat the search that had this seed", options.natural)
    examples: int | None = option("N", "stop after N examples", options.natural)
    time_limit: float | None = option(
        "SECONDS", f"default: {_DEFAULT_SECONDS}, unless --examples is given", options.seconds
    )
    profile: tuple[str, ...] = repeatable("NAME", f"search only this: {', '.join(_SEARCHES)}")
    save: str | None = option("DIR", "write each finding there, as a scenario for --scenarios")


def searches(subjects: dict[str, Subject], only: Sequence[str] = ()) -> list[Search]:
    """Return the searches for these profiles. A whole node's walks try its writer as well."""
    if unknown := [name for name in only if name not in subjects]:
        raise UsageError(f"--profile: {unknown[0]!r} is not one of {', '.join(subjects)}.")
    chosen = {name: subject for name, subject in subjects.items() if name in (only or subjects)}
    return [
        kind(profile, chosen[profile])
        for profile, kinds in _SEARCHES.items()
        if profile in chosen
        for kind in kinds
        if (profile, kind) != ("writer", WalkSearch) or chosen.get("mounts") is not chosen[profile]
    ]


@contextlib.contextmanager
def scratch_for_hypothesis() -> Iterator[None]:
    """It keeps caches in the working directory, where under sudo they would be root's."""
    with leftovers.temporary_directory() as directory:
        set_hypothesis_home_dir(directory)
        yield


class _Stop:
    """Ends the search as Ctrl-C does, and remembers why, whatever the clean-up makes of that."""

    def __init__(self) -> None:
        self.ending: Ending | None = None
        self._is_raised = False

    def check(self) -> None:
        if self.ending:
            raise KeyboardInterrupt

    def _on_signal(self, number: int, _: object) -> None:
        if not self._is_raised:
            self._is_raised = True
            self.ending = self.ending or (
                "time-limit" if number == signal.SIGALRM else "interrupted"
            )
            self.check()

    def _on_swallowed(self, swallowed: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised while it collects garbage, so the stop is tried again."""
        if swallowed.exc_type is KeyboardInterrupt:
            self._is_raised = False
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
        else:
            sys.__unraisablehook__(swallowed)

    @contextlib.contextmanager
    def armed(self, seconds: float) -> Iterator[None]:
        sys.unraisablehook = self._on_swallowed
        for number in (signal.SIGALRM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
            signal.setitimer(signal.ITIMER_REAL, 0)
        except BaseException:
            signal.setitimer(signal.ITIMER_REAL, 0)
            if not self.ending:
                raise
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)


def _check_directory(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--save: cannot make the directory {path}: {error.strerror}.") from None
    storage.check_writable(os.path.join(path, "test_found.py"))


def explore(config: RunConfig, limits: Limits) -> ExploreReport:
    config = config.pinned()
    config.check_files()
    baseline = Baseline.load(config.criteria.baseline)
    if limits.save:
        _check_directory(limits.save)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(contextlib.closing(Pool(config.subjects())))
        pool.try_sandbox()
        pool.try_plugin()
        chosen = searches(pool.subjects, limits.profile)
        pool.try_host(limits.profile or pool.subjects)
        for search in chosen:
            stack.callback(search.pool.close)
        report = ExploreReport(
            implementation=pool.title(),
            seed=random.randrange(10**6) if limits.seed is None else limits.seed,
            kernel=os.uname().release,
            mountgate=__version__,
        )
        stack.enter_context(scratch_for_hypothesis())
        show, stop = stack.enter_context(output.progress(report)), _Stop()

        def between_examples(activity: str) -> None:
            stop.check()
            show(activity)

        explorer = Explorer(report, baseline, Catalogue(config), between_examples)
        started = time.monotonic()
        with stop.armed(limits.time_limit or _DEFAULT_SECONDS * (limits.examples is None)):
            explorer.run(chosen, limits.examples)
        report.ending = stop.ending or report.ending
        report.seconds = round(time.monotonic() - started, 2)
    _save(explorer, config, limits.save)
    return report


def _save(explorer: Explorer, config: RunConfig, directory: str | None) -> None:
    for position, finding in enumerate(explorer.report.findings):
        scenario = explorer.scenarios.get(position)
        if directory and scenario and not finding.is_expected:
            finding.saved = printable(str(scenario.save(Path(directory))))
            with_saved = replace(config, own_scenarios=OwnScenarios((directory,)))
            finding.repeat = printable(with_saved.commands(scenario.id, "core")[0])
        elif finding.is_catalogued:
            finding.repeat = printable(config.commands(finding.id, "strict")[0])
