"""The options that say what is required of a subject, and where the reports go."""

from dataclasses import dataclass

from mountgate.options import Options, choice, option, switch
from mountgate.verdict.results import Level


@dataclass(frozen=True)
class Criteria(Options):
    level: Level = choice(
        ("core", "strict"),
        "core requires the core scenarios to pass, and strict all of them. All run either way, and "
        "lost data or a leaked secret always rejects (default: core)",
        "core",
    )
    baseline: str | None = option(
        "FILE",
        "accept the known failures that this file lists; or name a baseline that comes with "
        "mountgate, such as kubernetes-1.34.3",
    )
    update_baseline: bool = switch("record this run's failures in the --baseline file")
    allow_skips: bool = switch(
        "give a verdict even if scenarios were skipped, such as those that need root"
    )
    quick: bool = switch(
        "run only the scenarios that catch the most, in about a sixth of the time. "
        "The verdict says that the run was partial"
    )
    keep_going: bool = switch("run the other scenarios even if the simplest case has failed")


@dataclass(frozen=True)
class Outputs(Options):
    json: str | None = option("FILE", "write the report as JSON")
    junit: str | None = option("FILE", "write the report as JUnit XML")
    html: str | None = option("FILE", "write the report as one HTML page")
    reproducers: str | None = option(
        "DIR", "for each cause of a failure, write a script that shows it without mountgate"
    )
