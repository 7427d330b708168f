"""Read and write the files that users keep. A file is written whole or not at all."""

import contextlib
import json
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from mountgate import leftovers
from mountgate.errors import UsageError

T = TypeVar("T")


def read(path: str, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.") from None


def _without_nulls(content: Any, kind: inspect.Type) -> Any:
    """Take null in a field that has a default for that default, as Kubernetes does."""
    match kind, content:
        case inspect.ListType(item_type=inner), list():
            return [_without_nulls(each, inner) for each in content]
        case inspect.DictType(value_type=inner), dict():
            return {key: _without_nulls(each, inner) for key, each in content.items()}
        case inspect.StructType(fields=fields), dict():
            content = dict(content)
            for field in (field for field in fields if field.encode_name in content):
                value = content.pop(field.encode_name)
                if value is not None or field.required:
                    content[field.encode_name] = _without_nulls(value, field.type)
    return content


def _with_key(error: msgspec.ValidationError, content: Any, kind: type) -> str:
    """Name the entry of a mapping that is at fault, for which msgspec writes [...]."""
    if match := re.search(r"`\$\.(\w+)\[\.\.\.\]", str(error)):
        for key, value in content[match[1]].items():
            try:
                msgspec.convert(content | {match[1]: {key: value}}, kind)
            except msgspec.ValidationError:
                return str(error).replace("[...]", f"[{key!r}]", 1)
    return str(error)


def convert(content: object, kind: type[T], path: str, what: str, newest: int = 1) -> T:
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > newest:
        raise UsageError(
            f"The {what} {path} has format {version}, and this mountgate reads up to {newest}. "
            "Upgrade mountgate."
        )
    content = _without_nulls(content, inspect.type_info(kind))
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a {what}: {_with_key(error, content, kind)}.") from None


def load(path: str, what: str) -> object:
    try:
        content = json.loads(read(path, what))
        msgspec.json.encode(content)  # Half of a surrogate pair could not be written back.
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not in {error.encoding.upper()}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    else:
        return content
    raise UsageError(f"{path} is not a {what}: {cause}.")


def as_json(content: object) -> str:
    return msgspec.json.format(msgspec.json.encode(content)).decode() + "\n"


def _is_stream(path: str) -> bool:
    """Standard output, a pipe or a device: there is no file to replace."""
    if path == "-" or os.path.abspath(path).startswith(("/dev/std", "/dev/fd/")):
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
        prefix = leftovers.prefix_in(target.parent)
        descriptor, name = tempfile.mkstemp(prefix=prefix, dir=target.parent)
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
            raise UsageError(f"{path} is named twice, so one file would overwrite the other.")
        taken.add(os.path.realpath(path))


def check_outputs(*written: str | None, read: Iterable[str | None] = ()) -> None:
    """Refuse now what would clash or cannot be written, so that a long run is not in vain."""
    check_distinct(read, written)
    for path in filter(None, written):
        if not _is_stream(path):
            with _draft(path):
                pass


def _stream(path: str) -> str | int:
    """A descriptor is copied, since one that is a socket cannot be opened by its name."""
    if path in ("-", "/dev/stdout"):
        return os.dup(1)
    match = re.fullmatch(r"/dev/fd/(\d{1,9})", path)
    return os.dup(int(match[1])) if match else path


def save(path: str, text: str) -> None:
    if _is_stream(path):
        try:
            with open(_stream(path), "a", encoding="utf-8") as stream:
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


def save_all(*files: tuple[str | None, Callable[[], str]]) -> None:
    """Render and write each that has a path. A full disk under one does not cost the others."""
    with contextlib.ExitStack() as saves:
        for path, render in reversed(files):
            if path:
                saves.callback(lambda path, render: save(path, render()), path, render)
