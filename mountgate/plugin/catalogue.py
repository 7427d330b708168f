"""Find every scenario that there is, whichever of them pytest has been told to run."""

import hashlib
import importlib
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

import pytest

from mountgate.builtin.flaws import FLAWS
from mountgate.errors import UsageError
from mountgate.locations import SUITE
from mountgate.run.profiles import PROFILES
from mountgate.trial.declaration import Declaration, declarations_of

SCENARIOS = (SUITE / "scenarios").resolve()


def import_file(path: Path) -> ModuleType:
    """Import a file into a package that stands for its directory, so that no two names clash."""
    directory = path.parent.resolve()
    package = f"mountgate_{hashlib.sha256(os.fsencode(directory)).hexdigest()[:8]}"
    is_outside = directory.parent != SUITE.resolve()
    if package not in sys.modules:
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(directory)]
        if is_outside:
            sys.path.append(str(directory))  # For the modules that lie beside it.
    # Under sudo, bytecode would leave root's files in the user's repository.
    setting = sys.dont_write_bytecode
    sys.dont_write_bytecode |= is_outside
    try:
        return importlib.import_module(f"{package}.{path.stem}")
    finally:
        sys.dont_write_bytecode = setting


def own_files(directories: Sequence[str]) -> list[Path]:
    """Return the files that --scenarios adds, and those that a profile keeps to itself."""
    found = [
        path
        for each in PROFILES.values()
        for path in sorted(each.scenarios.resolve().glob("test_*.py"))
    ]
    for directory in directories:
        if not os.path.isdir(directory):
            raise UsageError(f"--scenarios: {directory} is not a directory.")
        if not (files := sorted(Path(directory).resolve().glob("test_*.py"))):
            raise UsageError(f"--scenarios: {directory} has no test_*.py.")
        found += files
    return [path for path in dict.fromkeys(found) if path.parent != SCENARIOS]


def load(directories: Sequence[str]) -> dict[str, Declaration]:
    """Return mountgate's scenarios and those in these directories, by id."""
    found: dict[str, Declaration] = {}
    origins: dict[str, Path] = {}
    for path in (*sorted(SCENARIOS.glob("test_*.py")), *own_files(directories)):
        for declaration in _declared_in(path):
            validate(declaration, path)
            if (id := declaration.id) in found:
                raise UsageError(f"{path}: the id {id} is taken by a scenario in {origins[id]}.")
            found[id], origins[id] = declaration, path
    return found


def _declared_in(path: Path) -> Iterator[Declaration]:
    try:
        module = import_file(path)
    except (Exception, SystemExit, pytest.skip.Exception) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f":{f.lineno}" for f in frames if f.filename == str(path)][-1:])
        raise UsageError(f"{path}{line}: {type(error).__name__}: {error}") from None
    for name, member in vars(module).items():
        declarations = declarations_of(member) if callable(member) else []
        is_test = callable(member) and name.startswith(("test", "Test"))
        if is_test and not declarations:
            raise UsageError(f"{path}: {name} is not a function with @scenario.")
        if declarations and not name.startswith("test_"):
            raise UsageError(f"{path}: the scenario {name} needs a name that starts with test_.")
        yield from declarations
    if not any(name.startswith("test_") for name in vars(module)):
        raise UsageError(f"{path} has no scenario.")


def validate(declared: Declaration, path: Path) -> None:
    def refuse(problem: str) -> None:
        raise UsageError(f"{path}: {declared.id} {problem}.")

    if declared.profile not in PROFILES:
        refuse(f"has the profile {declared.profile!r}, not one of {', '.join(PROFILES)}")
    if unknown := [flaw for flaw in declared.catches if flaw not in FLAWS]:
        refuse(f"catches {unknown[0]!r}, which `mountgate list --flaws` does not have")
    if path.parent == SCENARIOS:
        if not declared.catches:
            refuse("must name a flaw that it catches, in `catches`")
        if declared.level == "strict" and not declared.evidence:
            refuse("is strict, so it must give the evidence for its level")
