"""Read manifests from files, directories and standard input."""

import os
from collections.abc import Iterator, Sequence

from mountgate.errors import UsageError
from mountgate.manifest import load
from mountgate.manifest.inventory import POD_SPECS, Inventory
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


def read(files: Sequence[str]) -> Inventory:
    inventory = Inventory()
    names = [STDIN if path == "-" else path for path in dict.fromkeys(files)]
    for name in names:
        try:
            with open(0 if name is STDIN else name, "rb", closefd=name is not STDIN) as file:
                content = file.read(load.LARGEST_INPUT + 1)
        except OSError as error:
            raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
        inventory.add(load.documents(content, printable(name)))
    if not inventory.workloads:
        where = f"{names[0]}:1" if len(names) == 1 else f"{len(names)} files"
        raise UsageError(f"{where}: There is no workload ({', '.join(POD_SPECS)}) to replay.")
    return inventory
