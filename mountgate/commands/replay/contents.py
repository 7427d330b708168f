"""What a container would find at a path or in a variable, as far as the input tells."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from mountgate.commands.replay.images.files import ImageFile
from mountgate.commands.replay.images.image import ContainerImage
from mountgate.commands.replay.paths import PATH, normal
from mountgate.commands.replay.scripts.conditions import Found
from mountgate.commands.replay.scripts.invocation import UNKNOWN
from mountgate.commands.replay.variables import Variables

_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class _Holder(Protocol):
    def look(self, path: str) -> Found: ...

    def text(self, path: str) -> str: ...


@dataclass
class ContainerContents:
    image: ContainerImage
    variables: Variables
    real: Callable[[str], str]
    holder: Callable[[str], _Holder | None]

    def variable(self, name: str) -> str:
        if name in self.variables.values:
            return UNKNOWN if (value := self.variables.values[name]) is None else value
        may_be_set = self.variables.may_come_unlisted(name) or name in ("HOME", "HOSTNAME")
        is_unknown = may_be_set or self.image.files is None
        return self.image.env.get(name, UNKNOWN if is_unknown else "")

    def in_image(self, path: str) -> ImageFile | None:
        """Return what the image has at a path, whether or not a mount hides it."""
        return self.image.files.get(self.real(path)) if self.image.files else None

    def look(self, path: str) -> Found:
        """What the image lacks is unknown, since a script may have made it."""
        if not re.fullmatch(PATH, path):
            return None
        if mount := self.holder(path := normal(path)):
            return mount.look(path)
        file = self.in_image(path)
        return file and ("directory" if file.is_directory else "file")

    def on_search_path(self, name: str) -> str | None:
        """Return the program of the image that a bare name stands for. A mount may hide it."""
        if (files := self.image.files) is None:
            return None
        directories = (self.variable("PATH") or _USUAL_PATH).split(":")
        places = [normal(f"{each}/{name}") for each in directories]
        visible = (path for path in places if self.look(path) == "file")
        found = next(visible, None) or next(filter(files.at, places), None)
        may_be_elsewhere = UNKNOWN in "".join(directories) or any(
            path != found and self.holder(path) and self.look(path) is None for path in places
        )
        return None if may_be_elsewhere else found

    def script(self, word: str, directory: str) -> tuple[str, str] | None:
        path = normal(posixpath.join(directory, word)) if directory or word[:1] == "/" else None
        if "/" not in word and not (path and self.look(path) == "file"):
            path = self.on_search_path(word)
        if not path or self.look(path) != "file":
            return None
        mount, file = self.holder(path), self.in_image(path)
        text = mount.text(path) if mount else file and file.text
        return (path, text) if text else None
