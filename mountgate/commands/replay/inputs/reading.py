"""Read the manifests of a search, and say afterwards where one of their lines comes from."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mountgate import leftovers
from mountgate.commands.replay.inputs import tracing
from mountgate.commands.replay.inputs.rendering import Rendering
from mountgate.commands.replay.inputs.search import Search
from mountgate.kube.manifest import load
from mountgate.kube.manifest.located import Fields, Location, Unusable
from mountgate.kube.manifest.parts import LARGEST_INPUT
from mountgate.kube.manifest.workloads import PassedOver
from mountgate.text import printable
from mountgate.verdict.reports.progress import ProgressLine

STDIN = "<stdin>"

Reading = Fields | Unusable | PassedOver


def _read(path: str | Path, name: str) -> Iterator[Fields | Unusable]:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            yield from load.readings(file.read(LARGEST_INPUT + 1), name)
    except OSError as error:
        yield Location(name, 1).refusal(f"Cannot read {name}: {error.strerror}.")


class Inputs(contextlib.ExitStack):
    def __init__(self, search: Search) -> None:
        super().__init__()
        self._search = search
        self._rendered: dict[str, tuple[Rendering, Path]] = {}

    @property
    def origins(self) -> dict[str, str]:
        """For the name of each rendering, the directory that it is made from."""
        return {each.name: str(each.directory) for each in self._search.renderings}

    @cached_property
    def _scratch(self) -> Path:
        return Path(self.enter_context(leftovers.temporary_directory()))

    def read(self, progress: ProgressLine) -> Iterator[Reading]:
        search = self._search
        yield from search.passed_over
        total = len(search.files) + len(search.renderings)
        for done, path in enumerate(search.files):
            name = STDIN if path == "-" else printable(path)
            for reading in _read(path, name):
                progress.show(f"reading {name}", done, total)
                yield reading
                del reading  # Two of the largest would not fit in memory.
        for done, rendering in enumerate(search.renderings, len(search.files)):
            progress.show(f"rendering {rendering.name}", done, total)
            yield from self._render(rendering, self._scratch / str(done))

    def _render(self, rendering: Rendering, scratch: Path) -> Iterator[Reading]:
        scratch.mkdir()
        try:
            rendering.render(output := scratch / "rendered", scratch)
        except Unusable as failure:
            yield PassedOver("", failure.place, failure.cause) if rendering.may_fail else failure
        else:
            self._rendered[rendering.name] = rendering, output
            yield from _read(output, rendering.name)

    def trace(self, place: Location) -> tuple[Location, str]:
        """Return the place in a file that its user can edit, and how that was rendered."""
        if place.file not in self._rendered:
            return place, ""
        rendering, output = self._rendered[place.file]
        text = tracing.text_of(output)
        span = text.document_at(at := min(place.line, len(text.lines)) - 1)
        document = text.lines[span.start : span.stop]
        if files := [*filter(os.path.isfile, rendering.sources_of("\n".join(document)))]:
            file, line = tracing.source_line(document, at - span.start, files)
            return Location(printable(str(file)), line), rendering.remark(file)
        # A subchart's template may be in an archive.
        top = rendering.place._replace(template=place.template)
        return top, rendering.remark(rendering.directory)
