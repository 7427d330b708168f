"""The scenarios of --quick, which also run first in a whole run."""

import functools

from mountgate.locations import SUITE

FILE = SUITE / "scenarios" / "quick.tsv"


@functools.cache
def ranks() -> dict[str, int]:
    """Return the place of each, by id. The likeliest to find a fault has the lowest."""
    lines = (line for line in FILE.read_text().splitlines() if not line.startswith("#"))
    return {line: rank for rank, line in enumerate(lines)}
