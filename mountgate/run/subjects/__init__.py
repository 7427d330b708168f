"""The things that can be judged. Each module here defines one `Kind`, and is found by itself."""

import functools
import importlib
import pkgutil

from mountgate.trial.subject import Kind


@functools.cache
def kinds() -> tuple[type[Kind], ...]:
    """Return every kind of subject, in the order of their modules' names."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return tuple(sorted(Kind.__subclasses__(), key=lambda kind: kind.__module__))


def profiles() -> tuple[str, ...]:
    """Return every profile that some kind of subject can be judged on."""
    return tuple(dict.fromkeys(profile for kind in kinds() for profile in kind.profiles))
