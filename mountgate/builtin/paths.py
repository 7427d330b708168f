"""Cache the paths that every sync asks for again."""

import functools
from pathlib import Path

from mountgate.node.kernel.identity import resolve_in


@functools.lru_cache(maxsize=1024)
def joined(directory: Path, *names: str) -> Path:
    """As `/`, but remembered: building paths was a quarter of the time of a sync."""
    return directory.joinpath(*names)


@functools.lru_cache(maxsize=1024)
def in_image(image: str, path: str) -> str:
    """Where a path leads in an image, which is read-only."""
    return resolve_in(image, path)
