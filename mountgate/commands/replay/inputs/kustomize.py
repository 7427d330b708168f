"""Build a kustomization with kustomize."""

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mountgate.commands.replay.inputs.rendering import Rendering
from mountgate.kube.manifest.located import Fields

TOPS = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_ORIGIN = re.compile(
    r"config\.kubernetes\.io/origin: \|\n +(?:path|configuredIn): (.+)\n( +repo:)?"
)


class Kustomization(Rendering):
    program = "kustomize"
    instructions = "https://kubectl.docs.kubernetes.io/installation/kustomize/"

    def __init__(self, top: Path, content: Fields) -> None:
        super().__init__(top)
        self._top, self._content = top, content
        self._wrapper = Path()

    @property
    def parts(self) -> list[Path]:
        """What it builds on."""
        keys = ("resources", "bases", "components")
        return [self.directory / str(name) for key in keys for name in self._content.listed(key)]

    def commands(self, scratch: Path) -> Iterator[list[str]]:
        """Only a kustomization can ask for each object's origin, so one of ours goes around it."""
        self._wrapper = scratch.resolve()
        inner = os.path.relpath(self.directory.resolve(), self._wrapper)
        wrapper = {"resources": [inner], "buildMetadata": ["originAnnotations"]}
        (scratch / TOPS[0]).write_text(json.dumps(wrapper))
        yield ["build", str(scratch)]
        yield ["build", os.path.abspath(self.directory)]  # Its error does not speak of ours.

    @cached_property
    def _patches(self) -> list[Path]:
        names = [each.get("path") for each in self._content.mappings("patches")]
        names += self._content.listed("patchesStrategicMerge")
        return [self.directory / name for name in names if isinstance(name, str)]

    def sources_of(self, document: str) -> list[Path]:
        origins = (self._wrapper / name for name, remote in _ORIGIN.findall(document) if not remote)
        own = self.directory.resolve()
        shown = (os.path.normpath(self.directory / os.path.relpath(each, own)) for each in origins)
        return [*map(Path, shown), *self._patches, self._top]

    def remedy(self, error: str) -> str:
        if "--enable-helm" in error or "security;" in error:
            return "If it needs options, build it yourself: kustomize build … | mountgate replay -"
        return ""

    def remark(self, source: Path) -> str:
        is_inside = Path(os.path.abspath(source)).is_relative_to(os.path.abspath(self.directory))
        return "" if is_inside else f"This is as {self.name} builds it."
