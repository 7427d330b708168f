"""The options that say what is required of a subject, and where the reports go."""

from dataclasses import dataclass

from mountgate.options import Options, choice, option, switch
from mountgate.verdict.results import Level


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
