"""Plausible mistakes. Each is a subclass of one part of the reference, and replaces one step.

Every public class in a module of PROFILE/flaws/ is a flaw. `PrunesForeignPaths` is known as
`prunes-foreign-paths`, and `mountgate list --flaws` shows its docstring.
"""

import importlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

Part = TypeVar("Part")

_MODULES = [
    importlib.import_module(f"{__package__}.{path.parts[-3]}.flaws.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("*/flaws/[a-z]*.py"))
]

FLAWS: dict[str, type] = {
    re.sub(r"(?<=.)(?=[A-Z])", "-", name).lower(): flaw
    for module in _MODULES
    for name, flaw in vars(module).items()
    if isinstance(flaw, type) and flaw.__module__ == module.__name__ and name[0] != "_"
}


def with_flaws(part: type[Part], names: Sequence[str]) -> type[Part]:
    """The part, with those of the named flaws that belong to it."""
    flaws = [FLAWS[name] for name in names if issubclass(FLAWS[name], part)]
    flaws.sort(key=lambda flaw: -len(flaw.__mro__))  # A flaw may build on another.
    return type(part.__name__, (*flaws, part), {}) if flaws else part
