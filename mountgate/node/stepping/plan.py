"""What the stepper is asked to do in one operation of the subject, and what it reports."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Fault = Literal["kill", "ENOSPC", "EIO", "hold"]

Look = Callable[[Sequence[str]], Mapping[str, str]]
"""Runs in the node while the subject is held, and says what is wrong: a clause for each kind of
anomaly. It is given the files that the subject has created outside the plan's directories."""


class Interruption(NamedTuple):
    fault: Fault
    step: int
    """From 1. That call is not made, unless it is only held. The states before it are an
    undisturbed run's, and are not looked at again."""


class Plan(NamedTuple):
    directories: Sequence[str]
    """Only a call that changes one of these, or anything in it, is a step. Give real paths."""
    look: Look | None
    interruption: Interruption | None = None
    victims: Collection[int] = ()
    """Process groups that a kill ends, besides that of the caller."""
    spared: int = 0
    """A process group that no kill may end. A caller in it is not interrupted."""
    ignored: Sequence[str] = ()
    """Directories in which no call is a step."""
    rival: Callable[[], object] | None = None
    """What a `hold` lets overtake. The held call goes on once all else in the node is at rest."""


@dataclass
class Trace:
    steps: list[str] = field(default_factory=list)
    """Such as `unlink ..data`."""
    anomalies: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each kind, how many steps were done when it was first seen, and what was seen."""
    interruption: Interruption | None = None
    """The one that took place."""
    rival: object = None
    """What the plan's rival has returned."""

    def step(self, number: int) -> str:
        return f"`{self.steps[number - 1]}` (step {number} of {len(self.steps)})"

    def describe_interruption(self) -> str:
        match self.interruption:
            case ("kill" | "hold" as fault, number):
                return f"a {fault} before `{self.steps[number - 1]}` (step {number})"
            case (fault, number):
                return f"{fault} from {self.step(number)}"
        return ""

    def sentence(self, kind: str) -> str:
        """Say at which step an anomaly was seen."""
        done, seen = self.anomalies[kind]
        if not done:
            when = "Before it changed anything" if self.steps else "Although it changed nothing"
            return f"{when}, {seen}."
        moments = [self.step(done)]
        if self.interruption and done >= self.interruption.step:
            later = moments if done > self.interruption.step else []
            moments = [self.describe_interruption(), *later]
        return f"After {', and then '.join(moments)}, {seen}."
