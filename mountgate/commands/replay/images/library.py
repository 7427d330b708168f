"""Find the image that a container names, among those that were given or that are well known."""

import contextlib
import functools
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mountgate.commands.replay.images import layers
from mountgate.commands.replay.images.archives import Store
from mountgate.commands.replay.images.image import ContainerImage
from mountgate.commands.replay.images.references import ImageReference
from mountgate.node.sandbox.client import Sandboxes
from mountgate.node.sandbox.layout import Blueprint
from mountgate.text import printable

_UNKNOWN = ContainerImage()


@functools.cache
def _table() -> dict[str, list[dict[str, Any]]]:
    return tomllib.loads(Path(__file__).with_name("well_known.toml").read_text())


def _well_known(reference: ImageReference) -> ContainerImage:
    """Mirrors of the official images keep `library` in the path."""
    if reference.repository.endswith(f"/library/{reference.last_name}"):
        major = re.match(r"\d{1,9}", reference.tag)
        for row in _table().get(reference.last_name, ()):
            if "before" not in row or (major and int(major[0]) < row["before"]):
                return ContainerImage(**{key: row[key] for key in row.keys() - {"before"}})
    return _UNKNOWN


class Library(contextlib.ExitStack):
    def __init__(self, paths: Sequence[str], show: Callable[[str], None]) -> None:
        """`show` is told of its progress."""
        super().__init__()
        self._show = show
        with contextlib.ExitStack() as stores:
            self._stored = [
                image
                for path in paths
                for image in stores.enter_context(Store(path, show)).images()
            ]
            self.enter_context(stores.pop_all())
        self._numbers: dict[object, int] = {}
        for number, image in enumerate(self._stored):
            for reference in map(ImageReference.parse, image.names):
                self._numbers.setdefault((reference.repository, reference.tag), number)
            self._numbers |= dict.fromkeys(image.digests, number)
        self._unpacked: dict[int, ContainerImage] = {}

    def _number(self, name: str) -> int | None:
        wanted = ImageReference.parse(name)
        # An OCI layout may record only a tag. The image is then named after the layout.
        by_layout = ImageReference.parse(wanted.last_name).repository, wanted.tag
        for key in (wanted.digest, (wanted.repository, wanted.tag)):
            if key in self._numbers:
                return self._numbers[key]
        number = self._numbers.get(by_layout)
        return number if number is not None and self._stored[number].has_only_tag else None

    def unpack(self, name: str, sandboxes: Sandboxes) -> None:
        if (number := self._number(name)) is None or number in self._unpacked:
            return
        stored = self._stored[number]

        def show_layer(done: int) -> None:
            self._show(f"unpacking {printable(name)}, layer {done + 1} of {len(stored.layers)}")

        with sandboxes.create(Blueprint(modules=(layers.__name__,))) as sandbox:
            files = layers.unpack(stored, sandbox, show_layer)
        self._unpacked[number] = ContainerImage.of(stored.settings, files)

    def has(self, name: str) -> bool:
        return self._number(name) is not None

    def find(self, name: str) -> ContainerImage:
        number = self._number(name)
        return _well_known(ImageReference.parse(name)) if number is None else self._unpacked[number]

    def unused(self) -> dict[str, list[str]]:
        """Return the names in each path of which no container uses any image."""
        used = {self._stored[number].path for number in self._unpacked}
        found: dict[str, list[str]] = {}
        for image in (each for each in self._stored if each.path not in used):
            found[image.path] = [*dict.fromkeys([*found.get(image.path, ()), *image.names])]
        return found
