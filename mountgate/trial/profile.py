"""What a profile's package tells the rest of mountgate. `run.profiles` lists those packages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mountgate.locations import SUITE
from mountgate.trial.combinations import Combination
from mountgate.trial.pool import Pool
from mountgate.trial.search import Search
from mountgate.trial.subject import Subject, SubjectOptions
from mountgate.trial.surroundings import Settings


@dataclass(frozen=True)
class Profile:
    """One kind of program that can be judged, such as a teardown or a CSI plugin."""

    name: str
    subject_options: Sequence[type[SubjectOptions]] = ()
    """The options that name such a program."""
    settings: Sequence[type[Settings]] = ()
    """Its further options."""
    searches: Sequence[type[Search]] = ()
    tables: Mapping[str, type[Combination]] = field(default_factory=dict)
    """The hazards that `selfcheck` must prove, by how the ids of their rows start."""
    scenarios: Path = SUITE / "scenarios"
    in_node: Sequence[str] = ()
    """The modules that run inside its nodes. They are imported once, before nodes are forked."""
    try_out: Callable[[Pool, Subject], None] | None = None
    """Called before a run, to fail once and clearly if the subject cannot be judged at all."""
