"""What is known of one container image."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from mountgate.commands.replay.images.archives import ImageSettings
from mountgate.commands.replay.images.files import ImageFiles
from mountgate.commands.replay.paths import normal


@dataclass(eq=False)
class ContainerImage:
    """With none of its fields given, nothing is known."""

    files: ImageFiles | None = None
    user: str = ""
    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    volumes: list[str] = field(default_factory=list)
    working_dir: str = ""
    edits: list[str] = field(default_factory=list)
    """What its entrypoint writes to, where the script is not at hand."""
    chowns: list[str] = field(default_factory=list)
    """Likewise, the trees whose owner it changes if it runs as root."""

    @classmethod
    def of(cls, settings: ImageSettings, files: ImageFiles) -> Self:
        return cls(
            files,
            settings.user or "",
            settings.entrypoint or [],
            settings.cmd or [],
            dict(each.partition("=")[::2] for each in settings.env or ()),
            [*map(normal, settings.volumes or ())],
            normal(settings.working_dir or "/"),
        )

    @property
    def programs(self) -> set[str]:
        """The names of what it runs by itself."""
        return {posixpath.basename(words[0]) for words in (self.entrypoint, self.cmd) if words}

    def _rows(self, table: str) -> Iterator[list[str]]:
        file = self.files and self.files.at(table)
        rows = (line.split(":") for line in file.text.splitlines()) if file else ()
        return (row for row in rows if len(row) > 3 and _number(row[2]) is not None)

    def _id(self, table: str, name: str) -> int | None:
        named = (int(row[2]) for row in self._rows(table) if row[0] == name)
        return next(named, 0 if name == "root" else _number(name))

    def default_user(self) -> int | None:
        """None if its USER is a name that it does not have."""
        return self._id("/etc/passwd", self.user.partition(":")[0] or "0")

    def default_group(self, user: object, is_own_user: bool) -> int:
        """A runtime takes the group in USER, or else the user's own, or else root's."""
        if is_own_user and (named := self.user.partition(":")[2]):
            return self._id("/etc/group", named) or 0
        rows = (row for row in self._rows("/etc/passwd") if int(row[2]) == user)
        return next((_number(row[3]) or 0 for row in rows), 0)

    def further_groups(self, user: object) -> set[int]:
        names = {row[0] for row in self._rows("/etc/passwd") if int(row[2]) == user}
        return {int(row[2]) for row in self._rows("/etc/group") if names & {*row[3].split(",")}}


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 10 else None
