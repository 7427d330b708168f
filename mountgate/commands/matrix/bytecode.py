"""Compile Python on the host. It is what an emulated guest would spend most of its time on."""

import ast
import marshal
import py_compile
import struct
import sys
from collections.abc import Iterator
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from _pytest.assertion.rewrite import PYC_TAIL, rewrite_asserts


def _as_pytest_caches(source: Path, target: Path) -> bytes:
    text, status = source.read_bytes(), source.stat()
    rewrite_asserts(tree := ast.parse(text), text, str(target))
    header = MAGIC_NUMBER + struct.pack("<4xII", int(status.st_mtime), status.st_size)
    return header + marshal.dumps(compile(tree, target, "exec", dont_inherit=True))


def caches(source: Path, target: Path, scratch: Path) -> Iterator[tuple[Path, bytes]]:
    """Yield the files of `__pycache__` for a module that will be at `target`."""
    directory, compiled = target.parent / "__pycache__", scratch / "module.pyc"
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    if target.suffix == ".py" and py_compile.compile(
        str(source), str(compiled), str(target), invalidation_mode=unchecked, quiet=2
    ):
        yield directory / f"{target.stem}.{sys.implementation.cache_tag}.pyc", compiled.read_bytes()
        if "_suite" in target.parts:
            yield directory / f"{target.stem}{PYC_TAIL}", _as_pytest_caches(source, target)
