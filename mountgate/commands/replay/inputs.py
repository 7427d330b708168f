"""Read manifests from files, directories and standard input."""

import os
from collections.abc import Iterator, Sequence

from mountgate.errors import UsageError
from mountgate.kube.manifest import load
from mountgate.kube.manifest.located import Fields, Location, Unusable
from mountgate.kube.manifest.parts import LARGEST_INPUT
from mountgate.text import printable

STDIN = "<stdin>"

_ENDINGS = (".yaml", ".yml", ".json")


def _unreadable(error: OSError) -> None:
    raise UsageError(f"Cannot read {error.filename}: {error.strerror}.")


def expand(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        for directory, below, names in os.walk(path, onerror=_unreadable):
            below[:] = sorted(name for name in below if not name.startswith("."))
            wanted = (
                name for name in sorted(names) if name.lower().endswith(_ENDINGS) and name[0] != "."
            )
            yield from (os.path.join(directory, name) for name in wanted)


def _content(name: str) -> bytes:
    with open(0 if name is STDIN else name, "rb", closefd=name is not STDIN) as file:
        return file.read(LARGEST_INPUT + 1)


def read(files: Sequence[str]) -> Iterator[Fields | Unusable]:
    for name in (STDIN if path == "-" else path for path in dict.fromkeys(files)):
        try:
            yield from load.readings(_content(name), printable(name))
        except OSError as error:
            yield Location(printable(name), 1).refusal(f"Cannot read {name}: {error.strerror}.")
