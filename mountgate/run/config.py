"""Everything that a user can say about a run, as typed values."""

import shlex
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from mountgate import storage
from mountgate.errors import UsageError
from mountgate.options import Options, choice, option, repeatable, switch
from mountgate.run import subjects
from mountgate.run.subjects import builtin
from mountgate.trial.subject import Kind, Subject
from mountgate.trial.surroundings import Surroundings
from mountgate.verdict.results import Level


@dataclass(frozen=True)
class OwnScenarios(Options):
    directories: tuple[str, ...] = repeatable(
        "DIR", "add the scenarios in DIR/test_*.py", flag="--scenarios"
    )


@dataclass(frozen=True)
class Criteria(Options):
    level: Level = choice(
        ("core", "strict"),
        "which scenarios are required; all run, and harm rejects in any (default: core)",
        "core",
    )
    baseline: str | None = option(
        "FILE", "known failures, which then do not reject; or a name, such as kubernetes-1.34.3"
    )
    update_baseline: bool = switch("write this run's failures to --baseline")
    allow_skips: bool = switch(
        "give a verdict although some scenarios lacked root, a program or the like"
    )


@dataclass(frozen=True)
class Outputs(Options):
    json: str | None = option("FILE", "write the report as JSON")
    junit: str | None = option("FILE", "write it as JUnit XML")
    html: str | None = option("FILE", "write it as one HTML page")


@dataclass(frozen=True)
class RunConfig:
    who: tuple[Kind, ...] = ()
    surroundings: Surroundings = field(default_factory=Surroundings)
    own_scenarios: OwnScenarios = field(default_factory=OwnScenarios)
    criteria: Criteria = field(default_factory=Criteria)
    outputs: Outputs = field(default_factory=Outputs)
    keyword: str = ""
    """The expression of -k."""
    selfcheck: bool = False
    """Run each scenario against its flaws, and not against `who`."""

    @classmethod
    def from_parsed(cls, parsed: Namespace) -> Self:
        kinds = (kind.from_parsed(parsed) for kind in subjects.kinds())
        return cls(
            tuple(kind for kind in kinds if kind.as_arguments()),
            Surroundings.from_parsed(parsed),
            OwnScenarios.from_parsed(parsed),
            Criteria.from_parsed(parsed),
            Outputs.from_parsed(parsed),
            getattr(parsed, "keyword", ""),
            getattr(parsed, "selfcheck", False),
        )

    @staticmethod
    def groups() -> Mapping[str, Sequence[type[Options]]]:
        """Return the options of a run, under their headings for --help."""
        return {
            "who is under test (default: reference; different profiles combine)": subjects.kinds(),
            "how it is run": (Surroundings, OwnScenarios),
            "the verdict": (Criteria,),
            "reports": (Outputs,),
        }

    def pinned(self) -> Self:
        """Resolve versions once, so that every worker, guest and repeat runs the same thing."""
        return replace(self, who=tuple(kind.pinned() for kind in self.who))

    def subjects(self, default: str = "reference") -> list[Subject]:
        """Return who is under test. Call it on a `pinned` configuration."""
        self.surroundings.validate()
        named = [subject for kind in self.who for subject in kind.subjects(self.surroundings)]
        for kind in self.who:
            named = kind.combined(named)
        return named or [builtin.subject(default, self.surroundings)]

    @cached_property
    def secret_values(self) -> tuple[bytes, ...]:
        """The values of the user's Secrets, which nothing that we print or store may show."""
        secrets = (secret for kind in self.who for secret in kind.secrets())
        return tuple(value for key, value in secrets if key not in self.surroundings.not_secret)

    def check_files(self) -> None:
        """Refuse, before anything runs, files that cannot be written or would clash."""
        baseline, update = self.criteria.baseline, self.criteria.update_baseline
        if update and not baseline:
            raise UsageError("--update-baseline needs --baseline FILE.")
        written = [self.outputs.json, self.outputs.junit, self.outputs.html]
        storage.check_distinct([baseline], written)
        for path in filter(None, [*written, baseline if update else None]):
            storage.check_writable(path)

    def commands(self, scenario: str, level: str) -> tuple[str, str]:
        """Return the command that repeats one scenario, and the one that opens a shell in it."""
        groups = (*self.who, self.surroundings, self.own_scenarios)
        words = [word for group in groups for word in group.as_arguments()]
        strict = ["--level", "strict"] if level == "strict" else []
        return (
            shlex.join(["mountgate", "check", "-k", scenario, *words, *strict]),
            shlex.join(["mountgate", "shell", scenario, *words]),
        )
