"""Render a chart with Helm."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mountgate.commands.replay.inputs.rendering import Rendering
from mountgate.text import printable

TOP = "Chart.yaml"

_SOURCE = re.compile(r"^# Source: [^/\n]+/(.+)", re.MULTILINE)


class Chart(Rendering):
    program = "helm"
    instructions = "https://helm.sh/docs/intro/install/"

    def __init__(self, top: Path, values: Sequence[str], variant: Path | None = None) -> None:
        """`variant` is one of the chart's own files of values. The user's `values` win over it."""
        super().__init__(top)
        self._values = [str(variant), *values] if variant else values
        self._variant = printable(str(variant or ""))
        if variant:
            self.name += f" with {self._variant}"

    def commands(self, scratch: Path) -> Iterator[list[str]]:
        # Helm reads this option as a row of CSV. A namespace is given, or it would be kubectl's.
        quoted = (os.path.abspath(each).replace('"', '""') for each in self._values)
        options = [f'--values="{each}"' for each in quoted]
        yield ["template", os.path.abspath(self.directory), "--namespace=default", *options]

    def sources_of(self, document: str) -> list[Path]:
        """A part of it may come from a named template, in a file that starts with `_`."""
        if not (source := _SOURCE.search(document)):
            return []
        templates = self.directory / f"{source[1].partition('templates/')[0]}templates"
        return [self.directory / source[1], *sorted(templates.rglob("_*"))]

    def remedy(self, error: str) -> str:
        if "missing in charts/" in error:
            return f"Run: helm dependency build {self.directory}"
        return "Give the values that it needs with --values." if "execution error" in error else ""

    def remark(self, source: Path) -> str:
        return f"This is with the values in {self._variant}." if self._variant else ""


def renderings(top: Path, values: Sequence[str]) -> list[Chart]:
    """Return the chart as it is, and with each of the files that chart-testing would use."""
    variants = sorted((top.parent / "ci").glob("*-values.yaml"))
    plain = Chart(top, values)
    # Some charts cannot be installed without values, and their own tests never try that.
    plain.may_fail = bool(variants) and not values
    return [plain, *(Chart(top, values, each) for each in variants)]
