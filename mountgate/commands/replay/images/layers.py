"""Unpack an image's layers, which are untrusted, in a node of their own.

Each is unpacked by a process whose root is an empty tmpfs, so no name and no link leads out. Only
the shape of the tree is written: every file is empty, and none is a device or can be run.
"""

import hashlib
import importlib
import os
import posixpath
import re
import resource
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, TypeVar

from mountgate.commands.replay.images.archives import (
    DAMAGE,
    LARGEST_IMAGE,
    StoredImage,
    in_plain_words,
    tarfile,
)
from mountgate.commands.replay.images.files import PLAIN_DIRECTORY, ImageFile, ImageFiles
from mountgate.commands.replay.paths import normal
from mountgate.commands.replay.scripts.invocation import LONGEST_SCRIPT, SHELL_SCRIPT
from mountgate.errors import UsageError
from mountgate.node.kernel import forks, mounts
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.sandbox.layout import PRIVATE

T = TypeVar("T")

MOST_FILES = 1_000_000

_ROOT = f"{PRIVATE}/unpacked"
_MOST_TEXT = 64 << 20
_MOST_MEMORY = 2 << 30
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_TYPES = {tarfile.DIRTYPE: stat.S_IFDIR, tarfile.SYMTYPE: stat.S_IFLNK}
_SHELL_SCRIPT = re.compile(SHELL_SCRIPT.pattern.encode())


class Allowance:
    """What an image's further layers may still hold."""

    def __init__(self) -> None:
        self.files, self.size, self.text = MOST_FILES, LARGEST_IMAGE, _MOST_TEXT

    def spend(self, member: tarfile.TarInfo) -> None:
        self.files -= 1
        self.size -= member.size
        if self.files < 0:
            raise ValueError(f"the image has more than {MOST_FILES:,} files")
        if self.size < 0:
            raise ValueError(f"the image is larger than {LARGEST_IMAGE >> 30} GiB unpacked")


def _text(layer: tarfile.TarFile, member: tarfile.TarInfo, left: Allowance) -> str:
    is_wanted = member.name.endswith((".sh", "etc/passwd", "etc/group"))
    is_small = member.isreg() and member.size <= min(LONGEST_SCRIPT, left.text)
    if is_small and (is_wanted or member.mode & 0o111) and (file := layer.extractfile(member)):
        content = file.read()
        if is_wanted or _SHELL_SCRIPT.match(content):
            left.text -= len(content)
            return content.decode(errors="replace")
    return ""


def _members(blob: IO[bytes], left: Allowance) -> Iterator[tuple[str, ImageFile, str]]:
    """Yield each path, with what is there, and with the path that it is a hard link to."""
    with tarfile.open(fileobj=blob) as layer:
        while member := layer.next():
            layer.members.clear()  # type: ignore[attr-defined]
            left.spend(member)
            text = member.linkname if member.issym() else _text(layer, member, left)
            mode = _TYPES.get(member.type, stat.S_IFREG) | member.mode & 0o7777
            file = ImageFile(mode, member.uid, member.gid, member.size, text)
            yield normal(member.name), file, normal(member.linkname) if member.islnk() else ""


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _white_out(path: str) -> None:
    directory, name = posixpath.split(path)
    # A link that this layer replaces by a directory must not be followed.
    if os.path.isdir(directory) and os.path.realpath(directory) == directory:
        hidden = os.listdir(directory) if name == _OPAQUE else [name.removeprefix(_WHITEOUT)]
        for each in {*hidden} - {"", ".", ".."}:
            _remove(posixpath.join(directory, each))


def _create(path: str, file: ImageFile, original: str) -> None:
    if file.is_directory and os.path.isdir(path) and not os.path.islink(path):
        return
    _remove(path)
    os.makedirs(os.path.realpath(posixpath.dirname(path)), exist_ok=True)
    if original:
        os.link(original, path, follow_symlinks=False)
    elif file.is_directory:
        os.mkdir(path)
    elif stat.S_ISLNK(file.mode):
        os.symlink(file.text, path)
    else:
        os.mknod(path, 0o644)


def _apply(blob: IO[bytes], name: str, left: Allowance) -> tuple[dict[int, ImageFile], Allowance]:
    """Return what was made, by its inode. A user namespace could not give files their owners."""
    if named := re.search(r"blobs/sha256/(\w+)$", name):
        if hashlib.file_digest(blob, "sha256").hexdigest() != named[1]:  # type: ignore[call-overload]
            raise ValueError("its content does not have its checksum")
        blob.seek(0)
    members, made = [*_members(blob, left)], {}
    # A whiteout hides only what lower layers have, wherever it stands in its own.
    for path, _, _ in members:
        if posixpath.basename(path).startswith(_WHITEOUT):
            _white_out(path)
    for path, file, original in members:
        if f"/{_WHITEOUT}" not in path and path != "/":
            _create(path, file, original)
            if not original:
                made[os.lstat(path).st_ino] = file
    return made, left


def _confined(work: Callable[[], T]) -> T:
    def inside() -> T:
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
        sys.path.clear()  # Its directories would be the image's.
        os.chroot(_ROOT)
        os.chdir("/")
        return work()

    return forks.in_child(inside)


def _prepare() -> None:
    # Nothing can be imported once the root has changed, and Python loads these only when needed.
    for module in ("bz2", "gzip", "inspect"):
        importlib.import_module(module)
    mounts.tmpfs(_ROOT, f"size=256m,nr_inodes={2 * MOST_FILES}")


def _unpack_layer(
    descriptor: int, name: str, is_member: bool, left: Allowance
) -> tuple[dict[int, ImageFile], Allowance]:
    def work() -> tuple[dict[int, ImageFile], Allowance]:
        with open(0, "rb") as file:
            if not is_member:
                return _apply(file, name, left)
            with tarfile.open(fileobj=file, mode="r:") as archive:
                if (blob := archive.extractfile(name)) is None:
                    raise ValueError("it is not a file")
                return _apply(blob, name, left)

    os.dup2(descriptor, 0)  # A child keeps only its standard descriptors.
    os.close(descriptor)
    try:
        return _confined(work)
    except EOFError:  # The harness would take that for the end of the node.
        raise ValueError("it is cut short") from None


def _inodes() -> dict[str, int]:
    found, pending = {}, ["/"]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                found[entry.path] = entry.stat(follow_symlinks=False).st_ino
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return found


def unpack(image: StoredImage, sandbox: Sandbox, show: Callable[[int], None]) -> ImageFiles:
    """`show` is told how many layers are done."""
    made, left = dict[int, ImageFile](), Allowance()
    sandbox.call(_prepare)
    for number, (name, path, is_member) in enumerate(image.layers):
        show(number)
        try:
            with path.open("rb") as file:
                work = partial(_unpack_layer, name=name, is_member=is_member, left=left)
                new, left = sandbox.call_with(file.fileno(), work)
        except (*DAMAGE, KeyError, MemoryError, RecursionError) as error:
            cause = in_plain_words(str(error) or "it takes too much memory")
            raise UsageError(
                f"--images {image.path}: The layer {name} cannot be unpacked: {cause:.300}."
            ) from None
        made |= new
    inodes = sandbox.call(_confined, _inodes)
    return ImageFiles({path: made.get(inode, PLAIN_DIRECTORY) for path, inode in inodes.items()})
