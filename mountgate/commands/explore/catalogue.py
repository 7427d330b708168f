"""Find out whether a scenario of the catalogue already shows a failure, by running it."""

from dataclasses import replace

from mountgate.plugin import launch
from mountgate.run.config import RunConfig
from mountgate.run.run import Run
from mountgate.verdict.options import Criteria, Outputs
from mountgate.verdict.results import Result


class Catalogue:
    def __init__(self, config: RunConfig) -> None:
        self._config = replace(config, criteria=Criteria(), outputs=Outputs())
        self._failures: dict[str, list[Result]] = {}

    def failures(self, prefix: str) -> list[Result]:
        """Return how the subject fails the scenarios whose ids start so."""
        if prefix not in self._failures:
            run = Run(replace(self._config, keyword=prefix))
            launch.execute_family(run, prefix.partition("/")[0])
            self._failures[prefix] = [
                result
                for result in run.results
                if result.is_failure and result.id.startswith(prefix)
            ]
        return self._failures[prefix]
