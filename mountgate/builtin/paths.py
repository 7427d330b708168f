"""Work on paths that the parts of the reference share."""

import functools
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from mountgate.node.kernel.identity import resolve_in


@functools.lru_cache(maxsize=1024)
def joined(directory: Path, *names: str) -> Path:
    """As `/`, but cached: pathlib is slow, and every sync asks for the same paths."""
    return directory.joinpath(*names)


@functools.lru_cache(maxsize=1024)
def in_image(image: str, path: str) -> str:
    """Where a path leads in an image, which is read-only."""
    return resolve_in(image, path)


def remove(path: str | Path) -> None:
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        return
    if stat.S_ISDIR(mode):
        shutil.rmtree(path)
    else:
        os.unlink(path)


def prefixes(path: str) -> Iterator[str]:
    """a, a/b and a/b/c for a/b/c."""
    parts = path.split("/")
    return ("/".join(parts[:count]) for count in range(1, len(parts) + 1))


def directories_above(paths: Collection[str]) -> set[str]:
    return {prefix for path in paths if "/" in path for prefix in prefixes(path) if prefix != path}
