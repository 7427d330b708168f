"""Decide the conditions of a shell script. None means that only running it could tell."""

import fnmatch
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from tree_sitter import Node

from mountgate.commands.replay.scripts.invocation import UNKNOWN
from mountgate.commands.replay.scripts.words import Scope, text_of

Found = Literal["file", "directory", "absent"] | None
Look = Callable[[str], Found]

_COMPARISONS = {
    f"-{name}": getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]
}
_KINDS = {"-e": ("file", "directory"), "-f": ("file",), "-d": ("directory",)}
FILE_TESTS = (*_KINDS, "-r", "-s", "-w", "-x", "-L")


def negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def either(truths: Iterable[bool | None]) -> bool | None:
    found = {*truths}
    return True if True in found else None if None in found else False


def both(truths: Iterable[bool | None]) -> bool | None:
    return negated(either(map(negated, truths)))


def tokens(node: Node, scope: Scope) -> Iterator[str]:
    """The parser gives `-a` and `-o` the wrong precedence, so its tree is flattened."""
    for child in node.children:
        if child.type.endswith("_expression"):
            yield from tokens(child, scope)
        elif child.type not in ("[", "]", "[[", "]]"):
            yield scope.word(child) if child.is_named else text_of(child)


def matches(value: str, pattern: str) -> bool | None:
    is_unknown = UNKNOWN in value or re.search(r"[\0($]", pattern)
    return None if is_unknown else fnmatch.fnmatchcase(value, pattern)


def _split(words: list[str], separators: tuple[str, ...]) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for word in words:
        if word in separators and parts[-1]:
            parts.append([])
        else:
            parts[-1].append(word)
    return parts


def _simple(words: list[str], look: Look) -> bool | None:
    match words:
        case ["!", *rest] if rest:
            return negated(_simple(rest, look))
        case [value] | ["-n", value]:
            return None if value and not value.strip(UNKNOWN) else bool(value)
        case ["-z", value]:
            return negated(_simple([value], look))
        case [test, path] if test in FILE_TESTS:
            if path and (found := look(path)) != "absent":
                return found in _KINDS[test] if found and test in _KINDS else None
            return False
        case [left, "=" | "==", right]:
            return matches(left, right)
        case [left, "!=", right]:
            return negated(matches(left, right))
        case [left, test, right] if test in _COMPARISONS:
            is_known = re.fullmatch(r"\d{1,18} \d{1,18}", f"{left} {right}")
            return bool(_COMPARISONS[test](int(left), int(right))) if is_known else None
    return None


def holds(words: list[str], look: Look) -> bool | None:
    """Decide what stands between the brackets of a `test`."""
    if "(" in words:
        return None
    alternatives = (_split(each, ("-a", "&&")) for each in _split(words, ("-o", "||")))
    return either(both(_simple(part, look) for part in parts) for parts in alternatives)
