"""Read and write the files that users keep. A file is written whole or not at all."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from mountgate import leftovers
from mountgate.errors import UsageError

T = TypeVar("T")


def read(path: str, what: str) -> bytes:
    try:
        return Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.") from None


def convert(content: object, kind: type[T], path: str, what: str, newest: int = 1) -> T:
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > newest:
        raise UsageError(
            f"The {what} {path} has format {version}, and this mountgate reads up to {newest}. "
            "Upgrade mountgate."
        )
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a {what}: {error}.") from None


def load(path: str, what: str) -> object:
    try:
        return msgspec.json.decode(read(path, what))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a {what}: {error}.") from None


def as_json(content: object) -> str:
    return msgspec.json.format(msgspec.json.encode(content)).decode() + "\n"


def _is_stream(path: str) -> bool:
    """/dev/stdout, a pipe or a device: there is no file to replace."""
    if os.path.abspath(path).startswith(("/dev/std", "/dev/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextlib.contextmanager
def _draft(path: str) -> Iterator[tuple[Path, Path]]:
    """A new file beside the one that `path` leads to, and that one."""
    target = Path(os.path.realpath(path))
    try:
        if target.is_dir():
            raise UsageError(f"Cannot write {path}: it is a directory.")
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(
            prefix=leftovers.prefix_in(target.parent), dir=target.parent
        )
        os.close(descriptor)
        try:
            yield Path(name), target
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def check_distinct(read: Iterable[str | None], written: Iterable[str | None]) -> None:
    """No output may replace an input, or another output."""
    taken = {os.path.realpath(path) for path in read if path}
    for path in filter(None, written):
        if os.path.realpath(path) in taken and not _is_stream(path):
            raise UsageError(f"{path} is named twice, and writing it would replace the other.")
        taken.add(os.path.realpath(path))


def check_writable(path: str) -> None:
    """So that a long run does not end in a report that has nowhere to go."""
    if not _is_stream(path):
        with _draft(path):
            pass


def save(path: str, text: str) -> None:
    if _is_stream(path):
        try:
            with open(path, "a", encoding="utf-8") as stream:
                stream.write(text)
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
        return
    with _draft(path) as (draft, target):
        with open(draft, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        # Under sudo, the file belongs to whoever owns the old one or the directory.
        model = (target if target.exists() else target.parent).stat()
        draft.chmod(stat.S_IMODE(model.st_mode) if target.exists() else 0o644)
        with contextlib.suppress(OSError):
            os.chown(draft, model.st_uid, model.st_gid)
        draft.replace(target)
