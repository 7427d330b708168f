"""Try a teardown's simplest case again with other options, to find those that it needs."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from mountgate.errors import SetupError, SubjectFailure, Unavailable, Unsupported, UsageError
from mountgate.run.config import RunConfig
from mountgate.run.simplest import remedies
from mountgate.run.simplest.observation import Observation
from mountgate.run.simplest.remedies import Invocation, Remedy
from mountgate.teardown.dead_node import DeadNode
from mountgate.teardown.options import TeardownOptions
from mountgate.trial.pool import Pool
from mountgate.trial.trial import Trial

_SECONDS = 20
"""No further attempt is started after this long."""
_MOST_ATTEMPTS = 40


@dataclass
class Retries:
    pool: Pool
    scenario: Callable[[DeadNode], object]
    given: Invocation
    seen: Observation | None
    """With all of `helpful`. None once the case passes."""
    scripts: str
    helpful: list[Remedy] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._deadline = time.monotonic() + _SECONDS
        self._tried: set[tuple[str, bool, int]] = set()

    def search(self) -> None:
        """Add one remedy after another, since a script with `set -e` shows one lack at a time."""
        while self.seen and self._add_one(self.seen):
            pass
        for remedy in self.helpful[:-1] if self.seen is None else ():
            rest = [each for each in self.helpful if each is not remedy]
            if self._has_time and self._attempt(self.invocation(rest)) is None:
                self.helpful = rest

    def invocation(self, chosen: list[Remedy]) -> Invocation:
        return functools.reduce(lambda given, remedy: remedy.apply(given), chosen, self.given)

    @property
    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline and len(self._tried) < _MOST_ATTEMPTS

    def _add_one(self, seen: Observation) -> bool:
        for remedy in remedies.suggested(seen, self.invocation(self.helpful), self.scripts):
            # A guess may work once more is in place.
            key = remedy.advice, remedy.is_evident, len(self.helpful)
            if key in self._tried or remedy.advice in (each.advice for each in self.helpful):
                continue
            if not self._has_time:
                return False
            self._tried.add(key)
            now = self._attempt(self.invocation([*self.helpful, remedy]))
            if (
                now is None
                or remedy.is_evident
                or (_is_further(now, seen) and remedy.has_helped(now))
            ):
                self.seen = now
                self.helpful.append(remedy)
                return True
        return False

    def _attempt(self, invocation: Invocation) -> Observation | None:
        """Return None if the case passes."""
        config = RunConfig((TeardownOptions(invocation.line),), invocation.surroundings)
        try:
            (subject,) = config.subjects()
        except UsageError:  # A guess at the kubelet root may be no place for one.
            return self.seen
        with Trial(self.pool, subject) as trial:
            try:
                with trial.judged():
                    self.scenario(DeadNode.on_trial(trial))
            except (SubjectFailure, SetupError, Unavailable, Unsupported) as error:
                said = "\n".join(getattr(error, "__notes__", ()))
                seen = Observation(str(error), said, status=None)
                if isinstance(error, SubjectFailure):
                    seen = replace(seen, timed_out=error.cause == "timeout", harm=error.harm)
                return seen.with_node(trial.nodes[-1]) if trial.nodes else seen
        return None


def _is_further(now: Observation, before: Observation) -> bool:
    """A remedy that breaks the set-up, or makes the command hang, has not helped."""
    is_worse = now.status is None or (now.timed_out and not before.timed_out and not now.running)
    return now.state != before.state and not is_worse
