"""Paths that every sync asks for again."""

import functools
from pathlib import Path


@functools.lru_cache(maxsize=1024)
def joined(directory: Path, *names: str) -> Path:
    """As `/`, but remembered: building paths was a quarter of the time of a sync."""
    return directory.joinpath(*names)
