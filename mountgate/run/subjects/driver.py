"""--driver: a whole node, in any language, that speaks the driver protocol."""

from dataclasses import dataclass, replace

from mountgate.options import option
from mountgate.trial.subject import Appetite, Reference, Subject, SubjectOptions
from mountgate.trial.surroundings import Surroundings

_APPETITE = Appetite(mebibytes=900, scenarios_per_worker=10)
"""It may start a real runtime."""


@dataclass(frozen=True)
class DriverOptions(SubjectOptions):
    driver: str | None = option(
        "CMD", "a program that runs your node agent and answers mountgate's driver protocol"
    )

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        if not self.driver:
            return []
        command = surroundings.command(self.driver)
        subject = Subject("--driver", self.driver, command, surroundings, cgroups=True)
        return [replace(subject, appetite=_APPETITE)]
