"""Find the plain files, the charts and the kustomizations among the paths that a user gives."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from mountgate.commands.replay.inputs import helm, kustomize
from mountgate.commands.replay.inputs.rendering import Rendering
from mountgate.errors import UsageError
from mountgate.kube.manifest import load
from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.parts import LARGEST_INPUT
from mountgate.kube.manifest.workloads import PassedOver
from mountgate.text import printable

_ENDINGS = (".yaml", ".yml", ".json")
_TOPS = (helm.TOP, *kustomize.TOPS)


def _unreadable(error: OSError) -> None:
    raise UsageError(f"Cannot read {error.filename}: {error.strerror}.")


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for directory, below, names in os.walk(path, onerror=_unreadable):
        below[:] = sorted(name for name in below if not name.startswith("."))
        if top := next((name for name in _TOPS if name in names), None):
            names = [top]
        if top == helm.TOP:
            below.clear()
        for name in sorted(names):
            if name == top or (name.lower().endswith(_ENDINGS) and name[0] != "."):
                yield os.path.join(directory, name)


def _content(top: Path) -> Fields:
    """What is wrong with it is for its own program to say."""
    try:
        with top.open("rb") as file:
            first = next(load.readings(file.read(LARGEST_INPUT + 1), str(top)), None)
    except OSError as error:
        _unreadable(error)
    return first if isinstance(first, Fields) else Fields(Location(str(top), 1))


class Search:
    def __init__(self, paths: Sequence[str], values: Sequence[str]) -> None:
        self.renderings: list[Rendering] = []
        self.passed_over: list[PassedOver] = []
        found = dict.fromkeys(file for path in paths for file in _files(path))
        tops = {Path(file).parent.resolve(): Path(file) for file in found if _is_top(file)}
        for top in tops.values():
            self._add(top, values)
        built = (each for each in self.renderings if isinstance(each, kustomize.Kustomization))
        parts = {
            part.resolve()
            for each in built
            for part in each.parts
            if part.resolve() != each.directory.resolve()
        }
        # A base may lack what its overlays add, so it is judged only through them.
        self.renderings = [
            each for each in self.renderings if each.directory.resolve() not in parts
        ]
        self.passed_over = [
            each for each in self.passed_over if Path(each.place.file).parent.resolve() not in parts
        ]
        self.files = [file for file in found if file == "-" or not tops.keys() & _above(file)]
        self._check(values, has_chart=any(top.name == helm.TOP for top in tops.values()))

    def _add(self, top: Path, values: Sequence[str]) -> None:
        content, place = _content(top), Location(printable(str(top)), 1)
        if content.get("type") == "library":
            self.passed_over.append(PassedOver("", place, "A library chart has no workloads."))
        elif content.get("kind") == "Component":
            reason = "A component is judged only through a kustomization that uses it."
            self.passed_over.append(PassedOver("", place, reason))
        elif top.name == helm.TOP:
            self.renderings += helm.renderings(top, values)
        else:
            self.renderings.append(kustomize.Kustomization(top, content))

    def _check(self, values: Sequence[str], has_chart: bool) -> None:
        if values and not has_chart:
            raise UsageError("--values is for a Helm chart, and no directory has a Chart.yaml.")
        for name in values:
            if not os.path.isfile(name):
                raise UsageError(f"--values {name} is not a file.")
        for each in self.renderings:
            each.require_program()


def _above(file: str) -> set[Path]:
    directory = Path(file).parent.resolve()
    return {directory, *directory.parents}


def _is_top(file: str) -> bool:
    return os.path.basename(file) in _TOPS
