"""The files of an image: their types, owners and links, and the text of a few."""

import bisect
import contextlib
import stat
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from mountgate.node.kernel import identity


class ImageFile(NamedTuple):
    mode: int
    """With its type."""
    user: int = 0
    group: int = 0
    size: int = 0
    text: str = ""
    """A link's target, a shell script, or the list of users or of groups."""

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def allows(self, user: object, groups: Collection[object], bit: int) -> bool:
        """`bit` is the one for others, such as `stat.S_IXOTH`."""
        shift = 6 if user == self.user else 3 if self.group in groups else 0
        return user == 0 or bool(self.mode & bit << shift)


PLAIN_DIRECTORY = ImageFile(stat.S_IFDIR | 0o755)


class ImageFiles(dict[str, ImageFile]):
    """By their paths without links."""

    def _target(self, path: str) -> str | None:
        file = self.get(path)
        return file.text if file and stat.S_ISLNK(file.mode) else None

    def resolve(self, path: str, covered: Sequence[str] = ()) -> str:
        """Follow links, but none within the `covered` directories. A loop leads nowhere."""
        try:
            return identity.resolve(path, self._target, covered)
        except OSError:
            return path

    def at(self, path: str) -> ImageFile | None:
        return self.get(self.resolve(path))

    def on_the_way(self, path: str, covered: Sequence[str] = ()) -> dict[str, ImageFile]:
        """Return each file that the kernel meets as it follows a path."""
        met = {}

        def target(step: str) -> str | None:
            if step in self:
                met[step] = self[step]
            return self._target(step)

        with contextlib.suppress(OSError):
            identity.resolve(path, target, covered)
        return met

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self)

    @cached_property
    def empty_directories(self) -> dict[str, None]:
        found = (path for path in self._sorted if self[path].is_directory)
        return dict.fromkeys(path for path in found if not self.beneath(path))

    def beneath(self, directory: str) -> list[str]:
        start, end = (bisect.bisect_left(self._sorted, directory + after) for after in "/0")
        return self._sorted[start:end]
