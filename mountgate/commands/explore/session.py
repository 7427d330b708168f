"""Carry out `mountgate explore`: choose the searches, keep to the limits, and save the findings."""

import contextlib
import os
import random
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from mountgate import __version__, options, storage
from mountgate.commands.explore import examining, output
from mountgate.commands.explore.explorer import Explorer
from mountgate.commands.explore.report import Ending, ExploreReport
from mountgate.errors import SetupError, UsageError
from mountgate.options import Options, option, repeatable
from mountgate.plugin import launch
from mountgate.run import profiles
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.run.profiles import PROFILES
from mountgate.run.run import Run
from mountgate.text import counted, one_line, printable, printable_command
from mountgate.trial.pool import Pool
from mountgate.trial.search import Search
from mountgate.trial.subject import Subject
from mountgate.verdict import narrowing
from mountgate.verdict.options import Criteria, Outputs
from mountgate.verdict.reports.progress import ProgressLine
from mountgate.verdict.results import Result

_DEFAULT_SECONDS = 60
_RETRY_SECONDS = 0.05


@dataclass(frozen=True)
class SearchLimits(Options):
    seed: int | None = option("N", "repeat the search that had this seed", options.natural)
    examples: int | None = option("N", "stop after N random cases", options.natural)
    time_limit: float | None = option(
        "SECONDS",
        f"stop after this long (default: {_DEFAULT_SECONDS}, or no limit with --examples)",
        options.seconds,
    )
    profile: tuple[str, ...] = repeatable(
        "NAME", f"search only this profile: {', '.join(PROFILES)}"
    )
    save: str | None = option(
        "DIR", "save each failure in DIR as a scenario, which `check --scenarios DIR` runs"
    )


def searches(subjects: dict[str, Subject], only: Sequence[str] = ()) -> list[Search]:
    """Return the searches for these profiles. One that suits two of them meets a subject once."""
    if unknown := [name for name in only if name not in subjects]:
        raise UsageError(f"--profile: {unknown[0]!r} is not one of {', '.join(subjects)}.")
    chosen: dict[tuple[type[Search], int], str] = {}
    for kind in (kind for profile in PROFILES.values() for kind in profile.searches):
        for name in (name for name in kind.profiles if name in (only or subjects)):
            if kind.suits(subjects[name]):
                chosen.setdefault((kind, id(subjects[name])), name)
    return [kind(name, subjects[name]) for (kind, _), name in chosen.items()]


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
            if not self.ending:
                self.ending = "time-limit" if number == signal.SIGALRM else "interrupted"
            raise KeyboardInterrupt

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
    storage.check_outputs(os.path.join(path, "test_found.py"))


@contextlib.contextmanager
def _errors_masked(run: Run) -> Iterator[None]:
    """The error of a subject that does not start quotes its output."""
    try:
        yield
    except (SetupError, UsageError) as error:
        said = "\n".join((str(error), *getattr(error, "__notes__", ())))
        kind = UsageError if isinstance(error, UsageError) else SetupError
        raise kind(run.shown(said, may_be_cut=True)) from None


def _scenario_failures(config: RunConfig, prefix: str) -> list[Result]:
    """Run the scenarios whose ids start so, and return those that fail."""
    run = Run(replace(config, criteria=Criteria(), outputs=Outputs(), keyword=prefix))
    launch.execute_family(run, prefix.partition("/")[0])
    return [result for result in run.results if result.is_failure and result.id.startswith(prefix)]


def _narrowed(
    report: ExploreReport, chosen: Sequence[Search], limits: SearchLimits
) -> Iterator[str]:
    left_out: dict[str, list[str]] = {}
    for effort in report.efforts:
        for reason, count in effort.not_judged.items():
            left_out.setdefault(reason, []).append(output.examples(effort, count))
    for reason, examples in left_out.items():
        yield f"Skipped {', '.join(examples)}. {one_line(reason)}"
    listed = [finding for finding in report.findings if finding.is_expected]
    yield from narrowing.excused([(finding.id, finding.harm) for finding in listed])
    for finding in listed:
        if finding.unseen:
            yield narrowing.unchecked(finding.id, one_line(finding.unseen))
    if lacked := sorted({feature for search in chosen for feature in search.lacked}):
        yield f"Some cases were not tried: {narrowing.lacking(', '.join(lacked))}"
    if report.ending == "time-limit":
        yield "The case that was running at the time limit was not checked."
    if limits.profile:
        yield f"With --profile, only {' and '.join(limits.profile)} was searched."


def explore(config: RunConfig, limits: SearchLimits) -> ExploreReport:
    config = config.pinned()
    run = Run(config)
    if limits.save:
        _check_directory(limits.save)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_errors_masked(run))
        pool = stack.enter_context(contextlib.closing(Pool(config.subjects())))
        pool.try_sandbox()
        profiles.try_out(pool)
        chosen = searches(pool.subjects, limits.profile)
        pool.try_host(limits.profile or pool.subjects)
        for search in chosen:
            stack.callback(search.pool.close)
        report = ExploreReport(
            implementation=run.shown(pool.title()),
            seed=random.randrange(10**6) if limits.seed is None else limits.seed,
            kernel=os.uname().release,
            mountgate=__version__,
            allow_skips=config.criteria.allow_skips,
        )
        progress, stop, announced = stack.enter_context(ProgressLine()), _Stop(), 0

        def between_examples(activity: str) -> None:
            nonlocal announced
            stop.check()
            found = len(report.findings)
            parts = (output.tried(report), counted(found, "finding"), activity)
            progress.show(", ".join(filter(None, parts)), is_news=found != announced)
            announced = found

        failures = cache(partial(_scenario_failures, config))
        shown = partial(run.shown, may_be_cut=True)
        explorer = Explorer(report, run.baseline, failures, between_examples, shown)
        started = time.monotonic()
        default = _DEFAULT_SECONDS if limits.examples is None else 0
        with stop.armed(limits.time_limit or default):
            explorer.run(chosen, limits.examples)
        report.ending = stop.ending or report.ending
        report.seconds = round(time.monotonic() - started, 2)
        if report.ending != "interrupted":
            with (again := _Stop()).armed(0):
                examining.examine(explorer, run, progress.show)
            report.ending = again.ending or report.ending
    report.narrowed = [*_narrowed(report, chosen, limits), *config.narrowed()]
    _save(explorer, run, limits.save)
    return report


def _save(explorer: Explorer, run: Run, directory: str | None) -> None:
    config = run.config
    for position, finding in enumerate(explorer.report.findings):
        scenario = explorer.scenarios.get(position)
        if directory and scenario and not finding.is_expected:
            finding.saved = printable(str(scenario.save(Path(directory))))
            with_saved = replace(config, own_scenarios=OwnScenarios((directory,)))
            finding.repeat = with_saved.commands(scenario.id, "core")[0]
        elif finding.is_catalogued:
            finding.repeat = config.commands(finding.id, "strict")[0]
        finding.repeat = run.shown(printable_command(finding.repeat))
