"""Declare command-line options as the fields of a dataclass, to parse and to repeat them."""

import argparse
import dataclasses
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Self


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, got {text!r}")
    return int(text)


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1e6:
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, got {text!r}")
    return value


def workers(text: str) -> str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number or `auto`, got {text!r}")
    return text


def not_empty(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty; is a shell variable unset?")
    return text


def variable(text: str) -> str:
    name = text.partition("=")[0]
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise argparse.ArgumentTypeError(f"expected NAME or NAME=VALUE, got {text!r}")
    return text


def absolute_path(text: str) -> str:
    if not os.path.isabs(text):
        raise argparse.ArgumentTypeError(f"expected an absolute path, got {text!r}")
    return "/" + os.path.normpath(text).lstrip("/")


def _field(default: object, flag: str = "", **spec: object) -> Any:
    return dataclasses.field(default=default, metadata={"flag": flag, "spec": spec})


def option(
    metavar: str,
    help: str,
    parse: Callable[[str], object] = not_empty,
    default: object = None,
    flag: str = "",
) -> Any:
    """Declare an option with a value. The field `setup_cmd` is `--setup-cmd`, or else `flag`."""
    return _field(default, flag, metavar=metavar, help=help, type=parse)


def repeatable(
    metavar: str, help: str, parse: Callable[[str], object] = not_empty, flag: str = ""
) -> Any:
    """Declare an option that may be given many times. Its field is a tuple."""
    return _field((), flag, metavar=metavar, help=help, type=parse, action="append")


def choice(choices: Sequence[str], help: str, default: str | None = None) -> Any:
    return _field(default, choices=choices, help=help)


def switch(help: str) -> Any:
    return _field(False, action="store_true", help=help)


@dataclasses.dataclass(frozen=True)
class Options:
    """A group of options. Each field of a subclass is declared with one of the functions above."""

    @classmethod
    def _by_flag(cls) -> dict[str, dataclasses.Field[Any]]:
        fields = (field for field in dataclasses.fields(cls) if field.metadata)
        return {
            field.metadata["flag"] or f"--{field.name.replace('_', '-')}": field for field in fields
        }

    @classmethod
    def table(cls) -> dict[str, dict[str, Any]]:
        """Return, for each flag, the keyword arguments of `add_argument`."""
        fields = cls._by_flag().items()
        return {flag: {"dest": field.name, **field.metadata["spec"]} for flag, field in fields}

    @classmethod
    def from_parsed(cls, parsed: argparse.Namespace) -> Self:
        """Take the values that were given. The others keep their defaults."""
        given = {}
        for field in cls._by_flag().values():
            if (value := getattr(parsed, field.name, None)) is not None:
                given[field.name] = tuple(value) if isinstance(value, list) else value
        return cls(**given)

    def as_arguments(self) -> list[str]:
        """Return the words of a command line that gives these values."""
        words = []
        for flag, field in self._by_flag().items():
            value = getattr(self, field.name)
            if value is True:
                words.append(flag)
            elif value != field.default:
                for each in value if isinstance(value, tuple) else [value]:
                    text = f"{each:.15g}" if isinstance(each, float) else str(each)
                    words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
        return words
