"""Find the line of a shell script that has started a program, by comparing their words.

dash, which runs most scripts, tells nobody which line it is on.
"""

import contextlib
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby

_MOST_CANDIDATES = 3
_BEFORE_A_COMMAND = re.compile(
    r"if|then|elif|else|while|until|do|!|\{|time|exec|command|eval|sudo|\w+=.*|\$\{?[A-Z_]*SUDO\}?"
)
_EXPANSION = re.compile(r"\$\{[^}]*\}|\$\w+|\$[@*]?|[*?~]|\[[^]]*\]|\{[^}]*,[^}]*\}")
_REDIRECTION = re.compile(r"(?<!\S)\d*(?:&?>>?&?|<<?<?)\s*[^\s;|&()]+")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. One that is continued is joined with the next."""
    number = 1
    for line in re.split(r"(?<!\\)\n", text):
        yield number, re.sub(r"\s*\\\n\s*", " ", line).strip()
        number += 1 + line.count("\n")


def _commands(line: str) -> Iterator[list[str]]:
    for inner in _SUBSTITUTION.finditer(line):
        yield from _commands(inner[1] or inner[2] or "")
    plain = _REDIRECTION.sub("", _SUBSTITUTION.sub("$x", line))
    words = shlex.shlex(plain, posix=True, punctuation_chars=";|&()")
    words.whitespace_split, words.commenters = True, ""
    with contextlib.suppress(ValueError):  # A quote is closed on a later line.
        for is_operator, run in groupby(words, lambda word: bool(word) and not word.strip(";|&()")):
            if not is_operator:
                command = [*dropwhile(_BEFORE_A_COMMAND.fullmatch, run)]
                comment = next((at for at, word in enumerate(command) if word[:1] == "#"), None)
                yield command[:comment]
                if comment is not None:
                    return


def _fits(command: Sequence[str], arguments: Sequence[str]) -> bool:
    """Tell whether the plain parts of a command are in the arguments, in their order."""
    written, run = (
        " ".join((posixpath.basename(words[0]), *words[1:])) for words in (command, arguments)
    )
    first, *later = _EXPANSION.split(written)
    if not later:
        return written == run
    if not (first.strip() and run.startswith(first.rstrip())):
        return False
    rest = run[len(first.rstrip()) :]
    for part in filter(None, map(str.strip, later)):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return posixpath.basename(command[0]) == posixpath.basename(arguments[0])


def starting(text: str, arguments: Sequence[str]) -> list[tuple[int, str]]:
    """Return the few lines that can have started a program, or none if there are many."""
    program = posixpath.basename(arguments[0])
    options = {word for word in arguments[1:] if word.startswith("-")}
    # Of two lines that fit, one that leaves less to its variables is the likelier.
    by_doubt: dict[tuple[bool, bool], dict[int, str]] = {}
    for number, line in _lines(text):
        for command in _commands(line) if program in line else ():
            if command and _fits(command, arguments):
                doubt = not options <= {*command}, any(map(_EXPANSION.search, command))
                by_doubt.setdefault(doubt, {})[number] = line
    lines = by_doubt[min(by_doubt)] if by_doubt else {}
    return [*lines.items()] if len(lines) <= _MOST_CANDIDATES else []
