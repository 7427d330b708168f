"""Manifests that an outside program makes from a directory."""

import abc
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from mountgate import programs
from mountgate.errors import UsageError
from mountgate.kube.manifest.located import Location
from mountgate.text import printable

LONGEST_RENDERING = 120
"""Seconds."""
_LONGEST_ERROR = 600


class Rendering(abc.ABC):
    program: ClassVar[str]
    instructions: ClassVar[str]
    """Where its makers say how to install the program."""

    def __init__(self, top: Path) -> None:
        """`top` is the Chart.yaml or the kustomization.yaml."""
        self.directory = top.parent
        self.place = Location(printable(str(top)), 1)
        self.name = printable(str(self.directory))
        """It stands for the file in the locations of what is rendered."""
        self.may_fail = False

    @abc.abstractmethod
    def commands(self, scratch: Path) -> Iterator[list[str]]:
        """Yield the program's arguments. The next are tried if it fails."""

    @abc.abstractmethod
    def sources_of(self, document: str) -> list[Path]:
        """Return the files that a rendered document may come from, the likeliest first."""

    @abc.abstractmethod
    def remedy(self, error: str) -> str:
        """Return what to do about the program's error, or nothing."""

    @abc.abstractmethod
    def remark(self, source: Path) -> str:
        """Return how to see a finding in this source file again, unless that is obvious."""

    def require_program(self) -> str:
        if found := programs.find(self.program):
            return found
        raise UsageError(
            f"{self.place.file} needs {self.program}, which is not on PATH. Install it: "
            f'{self.instructions} If only sudo cannot find it, use: sudo env "PATH=$PATH" …'
        )

    def render(self, output: Path, scratch: Path) -> None:
        error = ""
        for arguments in self.commands(scratch):
            try:
                with output.open("wb") as file:
                    done = subprocess.run(
                        [self.require_program(), *arguments],
                        stdin=subprocess.DEVNULL,
                        stdout=file,
                        stderr=subprocess.PIPE,
                        errors="replace",
                        timeout=LONGEST_RENDERING,
                    )
            except subprocess.TimeoutExpired:
                cause = f"{self.program} did not finish {self.name} in {LONGEST_RENDERING} s."
                raise self.place.refusal(cause) from None
            if not done.returncode:
                return
            error = done.stderr[max(0, done.stderr.find("Error: ")) :].removeprefix("Error: ")
        words = " ".join(error.partition("\nUse --debug")[0].split()).rstrip(".")
        if len(words) > _LONGEST_ERROR:
            words = f"{words[: _LONGEST_ERROR // 2]} … {words[-_LONGEST_ERROR // 2 :]}"
        cause = f"{self.program} could not render {self.name}: {words}. {self.remedy(error)}"
        raise self.place.refusal(cause.rstrip())
