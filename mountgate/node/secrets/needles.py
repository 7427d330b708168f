"""Recognise a secret in a file or in a stream of output, however it is spelt."""

import functools
import re
from collections.abc import Iterable, Iterator

from mountgate.node.secrets import spellings

SHORTEST = 6
"""A shorter value, or its base64, is in most files by chance."""

_RUN = re.compile(rb"[\w -]{12,48}")
_ORDINARY = re.compile(rb"(?:(?:[A-Z]?[a-z]++|[A-Z]++|\d++)(?:[ ._/:-]++|$))+")
_LONGEST_ORDINARY = 15
_LONGEST_PART = 128
_MOST_INNER_PARTS = 8
_KEY_MATERIAL = re.compile(rb"[A-Za-z0-9+/]{32,}")
_INNER_PASSWORD = re.compile(
    rb"""(?ix) (?:pass|passwd|password|secret|token|secret_?(?:access_?)?key)
               ["']? [ \t]* [:=] [ \t]* ["']? ([^\s"';]{8,128})
             | :// [^\s:/@]+ : ([^\s@/]{8,128}) @"""
)
_WIDEST_SPELLING = 12
"""The most bytes that stand for one."""


def could_be_chance(value: bytes) -> bool:
    """Tell whether a log could hold a value that it was never given, as with `admin` or 123456."""
    value = value.strip()
    is_ordinary = len(value) <= _LONGEST_ORDINARY and _ORDINARY.fullmatch(value)
    is_pattern = len({*value}) < 4 or bytes(sorted(value)) == value
    return len(value) < SHORTEST or bool(is_ordinary) or is_pattern


def _middle(value: bytes) -> bytes:
    """The start and the end of a long value are often the same in all of its kind."""
    if len(value) <= _LONGEST_PART:
        return value
    start = (len(value) - _LONGEST_PART) // 2
    part = value[start : start + _LONGEST_PART]
    return re.sub(rb"\A[\x80-\xbf]{1,3}|[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", part)


def _has_each(text: bytes, *patterns: bytes) -> bool:
    return all(re.search(pattern, text) for pattern in patterns)


@functools.lru_cache(maxsize=1024)  # Most values stay the same from one update to the next.
def telltale(value: bytes) -> bytes | None:
    """Return a part of a value that would not be in a file by chance, if it has one.

    A run of letters, digits, spaces and dashes is preferred, since it outlasts a program that cuts
    the value at a comma or a quote.
    """
    runs = (match[0] for match in _RUN.finditer(value, 0, 4096))
    if run := next((each for each in runs if _has_each(each, rb"\d", rb"[A-Za-z]")), None):
        return run
    return None if could_be_chance(part := _middle(value.strip())) else part


def _inner_parts(value: bytes) -> Iterator[bytes]:
    for match in _INNER_PASSWORD.finditer(value):
        yield match[1] or match[2]
    for match in _KEY_MATERIAL.finditer(value):
        if _has_each(match[0], rb"\d", rb"[a-z]", rb"[A-Z]"):
            yield _middle(match[0])


def parts_of(value: bytes) -> list[bytes]:
    """Return a value, and the passwords and keys in it if it is a whole file or a URL."""
    inner = [part for part in _inner_parts(value) if not could_be_chance(part)]
    return list(dict.fromkeys([_middle(value.strip()), *inner[:_MOST_INNER_PARTS]]))


@functools.lru_cache(maxsize=4096)
def _spelt(value: bytes) -> tuple[spellings.Escaped, set[bytes], set[bytes]]:
    if len(value) < SHORTEST:
        return spellings.Escaped(value), set(), set()
    return spellings.Escaped(value), spellings.in_base64(value), spellings.in_numbers(value)


class Needles:
    """Values to look for, in every spelling."""

    def __init__(self, values: Iterable[bytes | None] = ()) -> None:
        self.values = frozenset(value for value in values if value)
        self.longest = max(map(len, self.values), default=0) * _WIDEST_SPELLING
        """In any spelling. Two pieces of a stream must overlap by so much."""

    def __bool__(self) -> bool:
        return bool(self.values)

    def found_in(self, data: bytes) -> set[bytes]:
        """Return the values that the data holds."""
        if not (data and self.values):
            return set()
        unwrapped, numbers = spellings.unwrapped_base64(data), spellings.bare_numbers(data)
        return {
            value
            for value in self.values
            for escaped, in_base64, in_numbers in [_spelt(value)]
            if escaped.is_in(data)
            or any(map(unwrapped.count, in_base64))
            or any(map(numbers.count, in_numbers))
        }

    def are_in(self, data: bytes) -> bool:
        return bool(self.found_in(data))


class Sieve:
    """Searches output of any length as it passes, and keeps only the values that it has seen."""

    def __init__(self, needles: Needles | None = None) -> None:
        self.needles = needles or Needles()
        self.seen: set[bytes] = set()
        self._overlap = b""

    def feed(self, piece: bytes) -> None:
        data = self._overlap + piece
        self.seen.update(self.needles.found_in(data))
        self._overlap = data[-self.needles.longest :] if self.needles else b""
