"""Save one reproducer for each cause of a run's failures."""

from collections.abc import Mapping

from mountgate.trial.reproducers import Reproducer
from mountgate.verdict.results import Report


def save(report: Report, reproducers: Mapping[str, Reproducer], directory: str) -> None:
    """Name each file in its result. `reproducers` are by the id of their scenario."""
