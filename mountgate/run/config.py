"""Everything that a user can say about a run, as typed values."""

import shlex
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from mountgate.builtin.driver import Builtin
from mountgate.options import Options, repeatable
from mountgate.run.profiles import PROFILES
from mountgate.run.subjects.builtin import BuiltinOptions
from mountgate.run.subjects.driver import DriverOptions
from mountgate.run.subjects.kubernetes import KubernetesOptions
from mountgate.trial.driver import protocol
from mountgate.trial.pool import by_profile
from mountgate.trial.subject import Subject, SubjectOptions
from mountgate.trial.surroundings import Surroundings
from mountgate.verdict.options import Criteria, Outputs

_SUBJECT_OPTIONS: list[type[SubjectOptions]] = [
    *(options for profile in PROFILES.values() for options in profile.subject_options),
    KubernetesOptions,
    DriverOptions,
    BuiltinOptions,
]
_SETTINGS = [settings for profile in PROFILES.values() for settings in profile.settings]


@dataclass(frozen=True)
class OwnScenarios(Options):
    directories: tuple[str, ...] = repeatable(
        "DIR", "also run your own scenarios, from DIR/test_*.py", flag="--scenarios"
    )


@dataclass(frozen=True)
class RunConfig:
    who: tuple[SubjectOptions, ...] = ()
    surroundings: Surroundings = field(default_factory=Surroundings)
    own_scenarios: OwnScenarios = field(default_factory=OwnScenarios)
    criteria: Criteria = field(default_factory=Criteria)
    outputs: Outputs = field(default_factory=Outputs)
    keyword: str = ""
    """The expression of -k."""
    selfcheck: bool = False
    """Run each scenario against its flaws, and not against `who`."""
    gives_verdict: bool = True
    """False for a command that only borrows a scenario, as `shell` does."""
    exit_first: bool = False
    """Stop at the first failure that rejects."""
    last_failed: frozenset[str] | None = None
    """With --lf, the ids to run."""

    @classmethod
    def from_parsed(cls, parsed: Namespace) -> Self:
        kinds = (kind.from_parsed(parsed) for kind in _SUBJECT_OPTIONS)
        settings = (each.from_parsed(parsed) for each in _SETTINGS)
        given = tuple(each for each in settings if each.as_arguments())
        return cls(
            tuple(kind for kind in kinds if kind.as_arguments()),
            replace(Surroundings.from_parsed(parsed), settings=given),
            OwnScenarios.from_parsed(parsed),
            Criteria.from_parsed(parsed),
            Outputs.from_parsed(parsed),
            getattr(parsed, "keyword", ""),
            getattr(parsed, "selfcheck", False),
            gives_verdict=hasattr(parsed, "level"),
        )

    @staticmethod
    def groups() -> Mapping[str, Sequence[type[Options]]]:
        """Return the options of a run, under their headings for --help."""
        return {
            "what to test (default: the reference; one for each profile)": _SUBJECT_OPTIONS,
            "how it is run": (Surroundings, *_SETTINGS, OwnScenarios),
            "the verdict": (Criteria,),
            "reports": (Outputs,),
        }

    def pinned(self) -> Self:
        """Resolve versions once, so that every worker, guest and repeat runs the same thing."""
        return replace(self, who=tuple(kind.pinned() for kind in self.who))

    def subjects(self, default: str = "reference") -> list[Subject]:
        """Return who is under test. Call it on a `pinned` configuration."""
        self.surroundings.validate()
        who = self.who or (BuiltinOptions((default,)),)
        named = [subject for kind in who for subject in kind.subjects(self.surroundings, Builtin)]
        for kind in self.who:
            named = kind.combined(named)
        return sorted(map(_with_modules, named), key=_first_profile)

    @cached_property
    def secret_values(self) -> tuple[bytes, ...]:
        """The values of the user's Secrets, which nothing that we print or store may show."""
        secrets = (secret for kind in self.who for secret in kind.secrets())
        return tuple(value for key, value in secrets if key not in self.surroundings.not_secret)

    def narrowed(self, subset: str | None = None) -> Iterator[str]:
        """Yield a sentence for each option that has the run ask less than the defaults do."""
        if self.keyword:
            yield f"Only scenarios that match -k {self.keyword!r} were run."
        elif subset and not self.criteria.quick and self.last_failed is None:
            yield f"Only {subset} were run."
        if self.criteria.quick:
            yield "This is a partial run: --quick leaves out most scenarios, and can miss a fault."
        if self.last_failed:
            yield "This is a partial run: --lf repeats only the scenarios that failed before."
        yield from self.surroundings.narrowed()
        for kind in self.who:
            yield from kind.narrowed()

    def commands(self, scenario: str, level: str) -> tuple[str, str]:
        """Return the command that repeats one scenario, and the one that opens a shell in it."""
        groups = (*self.who, self.surroundings, self.own_scenarios)
        words = [word for group in groups for word in group.as_arguments()]
        strict = ["--level", "strict"] if level == "strict" else []
        return (
            shlex.join(["mountgate", "check", "-k", scenario, *words, *strict]),
            shlex.join(["mountgate", "shell", scenario, *words]),
        )


def _profiles_of(subject: Subject) -> Sequence[str]:
    return subject.profiles or protocol.PROFILES


def _first_profile(subject: Subject) -> int:
    return [*PROFILES].index(_profiles_of(subject)[0])


def _with_modules(subject: Subject) -> Subject:
    """Add what its profiles run inside a node, and its own driver, to the modules that it has."""
    modules = [module for name in _profiles_of(subject) for module in PROFILES[name].in_node]
    if isinstance(subject.driver, Builtin):
        modules.append(Builtin.__module__)
    return replace(subject, modules=tuple(dict.fromkeys((*subject.modules, *modules))))


def builtin(name: str, profile: str = "", surroundings: Surroundings | None = None) -> Subject:
    """Return what `--sut NAME` judges on one profile, or else on its first."""
    named = RunConfig(surroundings=surroundings or Surroundings()).subjects(name)
    return by_profile(named)[profile] if profile else named[0]
