"""What a container runs, and which paths it names. Nothing is ever run."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from mountgate.commands.replay.images.image import ContainerImage
from mountgate.commands.replay.paths import PATH, normal, paths_in
from mountgate.commands.replay.scripts.invocation import ENTRYPOINT, UNKNOWN, Invocation
from mountgate.commands.replay.scripts.reader import Reader, ScriptContext
from mountgate.commands.replay.variables import Variables
from mountgate.kube.manifest.located import Fields

_PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


class Commands:
    def __init__(
        self,
        container: Fields,
        image: ContainerImage,
        variables: Variables,
        context: ScriptContext,
        is_root: bool | None,
    ) -> None:
        self._container, self._image = container, image
        command, args = (
            [variables.expand_known(str(word)) for word in container.listed(key)]
            for key in ("command", "args")
        )
        self.arguments = command + args if command else image.entrypoint + (args or image.cmd)
        self.directory = str(container.get("workingDir") or image.working_dir)
        self._start = Invocation([], "", container.at("image"), True, True, is_root, self.directory)
        reader, given = Reader(context), [*self._given()]
        for run in given:
            reader.read(run)
        self.runs = [*reader.runs, *self._known_writes()]
        self.scripts = [*reader.texts.values()]
        self.tested = {*map(normal, reader.tested)}
        """The paths that a script looks for before it uses them."""
        words = (word for run in given for word in run.words)
        self._texts = [*self.arguments, *variables.known().values(), *words]

    def _given(self) -> Iterator[Invocation]:
        container, start = self._container, self._start
        if container.listed("command"):
            yield start._replace(
                words=self.arguments, role="command", place=container.at("command")
            )
        elif self._image.files is not None and self.arguments:
            yield start._replace(words=self.arguments, role=ENTRYPOINT)
        hooks = {hook: container.peek("lifecycle", hook) for hook in ("postStart", "preStop")}
        for role, holder in (hooks | {probe: container.peek(probe) for probe in _PROBES}).items():
            if words := [*map(str, holder.peek("exec").listed("command"))]:
                is_vital = role != "preStop"
                yield start._replace(words=words, role=role, place=holder.place, is_vital=is_vital)

    def _known_writes(self) -> Iterator[Invocation]:
        """Yield what the entrypoint of a well-known image does before it starts its own program."""
        image, start = self._image, self._start._replace(role=ENTRYPOINT, is_vital=False)
        first = posixpath.basename(self.arguments[0]) if self.arguments else ""
        if not self._container.listed("command") and (first in image.programs or first[:1] == "-"):
            yield start._replace(words=[":"], redirections=tuple(image.edits))
            if start.is_root:
                yield start._replace(words=["chown", "-R", UNKNOWN, *image.chowns])

    @property
    def runs_own_program(self) -> bool:
        """Tell whether the image is used for what it was made for, and not only for its tools."""
        names = {run.name for run in self.runs} & self._image.programs
        is_replaced = self._container.listed("command") and not self.has_word("entrypoint")
        return bool(names) or not is_replaced

    @cached_property
    def mentioned(self) -> set[str]:
        """Every absolute path in its commands, arguments and variables."""
        return paths_in([*self._texts, *(word for run in self.runs for word in run.words)])

    @cached_property
    def settings(self) -> list[str]:
        """The paths that are a whole argument, or the whole value of an option or a variable."""
        found = (re.fullmatch(rf"(?:--?[\w.-]+[= ])?({PATH})", text) for text in self._texts)
        return [*dict.fromkeys(normal(match[1]) for match in found if match)]

    def has_word(self, word: str) -> bool:
        return any(word in text for text in (*self._texts, *self.scripts))


def path_of(word: str, run: Invocation) -> str | None:
    """Return the path that a word stands for, if that is known."""
    if word and not word.startswith("/") and run.directory.startswith("/") and run.is_sure:
        word = f"{run.directory}/{word}"
    return normal(word) if re.fullmatch(PATH, word) else None
