"""List the images in an OCI layout or a `docker save` archive, each a directory or a tar file."""

import contextlib
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import msgspec

from mountgate import leftovers
from mountgate.errors import UsageError
from mountgate.node.sandbox.image import ARCHITECTURE
from mountgate.text import printable

if sys.version_info >= (3, 14):
    import tarfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, tarfile

__all__ = ["tarfile"]

T = TypeVar("T")

LARGEST_IMAGE = 32 << 30
MOST_LAYERS = 500
DAMAGE = (tarfile.TarError, OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, ZstdError)
"""What reading a tar file can raise."""

_LARGEST_DESCRIPTION = 4 << 20
_BLOCK = 1 << 20
_MOST_MEMBERS = 100_000
_DEEPEST_INDEX = 4
_NAMES = ("io.containerd.image.name", "org.opencontainers.image.ref.name")


class ImageSettings(msgspec.Struct, rename="pascal"):
    user: str | None = None
    env: list[str] | None = None
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    volumes: dict[str, object] | None = None
    working_dir: str | None = None


class _Configuration(msgspec.Struct):
    config: ImageSettings | None = None


class _Descriptor(msgspec.Struct):
    digest: str
    annotations: dict[str, str] | None = None
    platform: dict[str, object] | None = None

    @property
    def name(self) -> str:
        return f"blobs/{self.digest.replace(':', '/')}"


class _IndexOrManifest(msgspec.Struct):
    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None
    layers: list[_Descriptor] | None = None


class _Saved(msgspec.Struct, rename="pascal"):
    config: str
    layers: list[str] | None = None
    repo_tags: list[str] | None = None


class Blob(NamedTuple):
    name: str
    file: Path
    is_member: bool
    """The file is a tar archive that has it."""


class StoredImage(NamedTuple):
    path: str
    """As the user gave it."""
    names: list[str]
    digests: list[str]
    settings: ImageSettings
    layers: list[Blob]
    has_only_tag: bool = False
    """Its layout does not say what it is called, so it is named after the layout."""


def in_plain_words(cause: str) -> str:
    """`tarfile` lists each kind of compression that it has tried in vain."""
    return "it is not a tar archive" if "could not be opened" in cause else cause


class Store(contextlib.ExitStack):
    def __init__(self, path: str, show: Callable[[str], None]) -> None:
        super().__init__()
        self._path, self._file = path, Path(path)
        self._show = partial(show, f"reading {printable(path)}")
        self._archive: tarfile.TarFile | None = None
        self._members: dict[str, tarfile.TarInfo] = {}

    def images(self) -> list[StoredImage]:
        try:
            if not self._file.is_dir():
                self._open_archive()
            found = [*self._of_layout(), *self._of_docker()]
        except (*DAMAGE, KeyError, msgspec.MsgspecError) as error:
            cause = in_plain_words(getattr(error, "strerror", None) or str(error))
            raise self._refusal(f"It cannot be read: {cause.rstrip('.')}") from None
        if not found:
            raise self._refusal(
                "It has no image for Linux. Give an OCI layout, which has an index.json, "
                "or what `docker save` writes, which has a manifest.json"
            )
        return found

    def _refusal(self, cause: str) -> UsageError:
        return UsageError(f"--images {self._path}: {cause}.")

    def _open_archive(self) -> None:
        if self._file.exists() and not self._file.is_file():
            raise self._refusal("It must be a file or a directory, and not a pipe")
        self._archive = archive = self.enter_context(tarfile.open(self._file))
        if not isinstance(archive.fileobj, io.BufferedReader):
            # Each layer would otherwise mean decompressing all that comes before it.
            self._list(archive)
            scratch = self.enter_context(leftovers.temporary_directory())
            self._file = Path(scratch, "plain.tar")
            archive.fileobj.seek(0)
            with self._file.open("wb") as plain:
                for start in range(0, archive.offset, _BLOCK):
                    self._show()
                    plain.write(archive.fileobj.read(min(_BLOCK, archive.offset - start)))
            self._archive = self.enter_context(tarfile.open(self._file))
        self._list(self._archive)

    def _list(self, archive: tarfile.TarFile) -> None:
        for number, member in enumerate(archive):
            self._show()
            if number >= _MOST_MEMBERS:
                raise self._refusal(f"It has more than {_MOST_MEMBERS:,} files")
            if member.offset_data + member.size > LARGEST_IMAGE:
                raise self._refusal(f"It is larger than {LARGEST_IMAGE >> 30} GiB")
            self._members[os.path.normpath(member.name)] = member

    def _has(self, name: str) -> bool:
        if self._archive:
            return os.path.normpath(name) in self._members
        path = (self._file / name).resolve()
        return path.is_relative_to(self._file.resolve()) and path.is_file()

    def _blob(self, name: str) -> Blob:
        if not self._has(name):
            raise self._refusal(f"It lacks {name:.200}")
        if self._archive:
            return Blob(self._members[os.path.normpath(name)].name, self._file, True)
        return Blob(name, self._file / name, False)

    def _open(self, name: str) -> IO[bytes]:
        blob = self._blob(name)
        opened = self._archive.extractfile(blob.name) if self._archive else blob.file.open("rb")
        return opened or io.BytesIO()

    def _json(self, name: str, kind: type[T]) -> T:
        with self._open(name) as file:
            content = file.read(_LARGEST_DESCRIPTION + 1)
        if len(content) > _LARGEST_DESCRIPTION:
            raise self._refusal(f"{name:.200} is larger than {_LARGEST_DESCRIPTION >> 20} MiB")
        return msgspec.json.decode(content, type=kind)

    def _image(
        self, names: list[str], digests: list[str], config: str, layers: list[str]
    ) -> StoredImage:
        if len(layers) > MOST_LAYERS:
            raise self._refusal(f"An image has more than {MOST_LAYERS} layers")
        settings = self._json(config, _Configuration).config or ImageSettings()
        return StoredImage(self._path, names, digests, settings, [*map(self._blob, layers)])

    def _of_docker(self) -> Iterator[StoredImage]:
        for each in self._json("manifest.json", list[_Saved]) if self._has("manifest.json") else ():
            yield self._image(each.repo_tags or [], [], each.config, each.layers or [])

    def _of_layout(self) -> Iterator[StoredImage]:
        if not self._has("index.json"):
            return
        for entry in self._json("index.json", _IndexOrManifest).manifests or ():
            name = next(filter(None, map((entry.annotations or {}).get, _NAMES)), "latest")
            if has_only_tag := not re.search("[:/]", name):
                own = re.sub(
                    r"(\.oci)?(\.tar(\.\w+)?|\.tgz)?$", "", Path(self._path).resolve().name
                )
                name = f"{own}:{name}"
            chosen, digests = self._for_this_machine([entry]), list[str]()
            while chosen and len(digests) < _DEEPEST_INDEX:
                digests.append(chosen.digest)
                found = self._json(chosen.name, _IndexOrManifest)
                if found.config:
                    layers = [each.name for each in found.layers or ()]
                    image = self._image([name], digests, found.config.name, layers)
                    yield image._replace(has_only_tag=has_only_tag)
                chosen = None if found.config else self._for_this_machine(found.manifests or [])

    def _for_this_machine(self, entries: list[_Descriptor]) -> _Descriptor | None:
        """An index lists every platform, and a saved one has the blobs of only some."""
        usable = (
            each
            for each in entries
            if (each.platform or {}).get("os", "linux") == "linux" and self._has(each.name)
        )
        return max(
            usable,
            key=lambda each: (each.platform or {}).get("architecture") == ARCHITECTURE,
            default=None,
        )
