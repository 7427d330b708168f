"""Plausible mistakes. Each is a subclass of one part of the reference, and replaces one step.

`PrunesForeignPaths` is known as `prunes-foreign-paths`, and its docstring describes it in lists.
"""

import re
from collections.abc import Sequence
from typing import TypeVar

from mountgate.builtin.csi.flaws import calls, faults
from mountgate.builtin.mounts.flaws import backing, lifecycle, mounter, nesting, orphans, subpath
from mountgate.builtin.teardown.flaws import basic, combined, layouts, uninstall, volumes
from mountgate.builtin.writer.flaws import (
    atomicity,
    content,
    generations,
    links,
    projector,
    secrecy,
    updates,
)

Part = TypeVar("Part")

_MODULES = (
    projector,
    content,
    atomicity,
    generations,
    updates,
    links,
    secrecy,
    nesting,
    mounter,
    subpath,
    backing,
    lifecycle,
    orphans,
    basic,
    combined,
    uninstall,
    layouts,
    volumes,
    calls,
    faults,
)

FLAWS: dict[str, type] = {
    re.sub(r"(?<=.)(?=[A-Z])", "-", name).lower(): flaw
    for module in _MODULES
    for name, flaw in vars(module).items()
    if isinstance(flaw, type) and flaw.__module__ == module.__name__
}


def with_flaws(part: type[Part], names: Sequence[str]) -> type[Part]:
    """The part, with those of the named flaws that belong to it."""
    flaws = [FLAWS[name] for name in names if issubclass(FLAWS[name], part)]
    flaws.sort(key=lambda flaw: -len(flaw.__mro__))  # A flaw may build on another.
    return type(part.__name__, (*flaws, part), {}) if flaws else part
