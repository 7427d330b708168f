"""Find the line of a source file that a rendered line comes from.

Neither Helm nor kustomize says so. The best that can be done is to compare the texts.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mountgate.kube.manifest.parts import LARGEST_INPUT

_WORD = re.compile(r"[\w./-]*\w")
_NEIGHBOURS = 4
_MOST_SHARING = 50
"""A word that more documents have does not help to tell them apart."""


class Match(NamedTuple):
    is_exact: bool
    likeness: int
    file: Path
    line: int


def _words(lines: Sequence[str]) -> set[str]:
    return {*_WORD.findall("\n".join(lines))}


def _around(lines: Sequence[str], at: int) -> set[str]:
    return _words(lines[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1])


class YamlText:
    def __init__(self, path: Path) -> None:
        with path.open(encoding="utf-8", errors="replace") as file:
            self.lines = file.read(LARGEST_INPUT).split("\n")

    def document_at(self, at: int) -> range:
        lines, end = self.lines, len(self.lines)
        start = next((n for n in range(at, 0, -1) if lines[n].startswith("---")), 0)
        return range(start, next((n for n in range(at + 1, end) if lines[n][:3] == "---"), end))

    @functools.cached_property
    def _having(self) -> dict[str, list[range]]:
        found: dict[str, list[range]] = {}
        at = 0
        while at < len(self.lines):
            document = self.document_at(at)
            for word in _words(self.lines[document.start : document.stop]):
                found.setdefault(word, []).append(document)
            at = document.stop
        return found

    def likest_document(self, words: set[str]) -> range:
        votes = Counter[range]()
        for word in sorted(words):
            if len(documents := self._having.get(word, ())) <= _MOST_SHARING:
                votes.update(dict.fromkeys(documents, _MOST_SHARING // max(1, len(documents))))
        return votes.most_common(1)[0][0] if votes else self.document_at(0)


text_of = functools.lru_cache(maxsize=32)(YamlText)


def _with_parents(lines: Sequence[str], at: int) -> Iterator[int]:
    """Yield a line, and then the keys that it stands under."""
    deepest = None
    for number in range(at, -1, -1):
        indent = len(lines[number]) - len(lines[number].lstrip(" -"))
        if lines[number].strip() and (deepest is None or indent < deepest):
            deepest = indent
            yield number


def _matches(file: Path, document: Sequence[str], at: int, words: set[str]) -> Iterator[Match]:
    source, wanted, near = text_of(file), _WORD.findall(document[at]), _around(document, at)
    # A line with a template in it has only its key, so the next line's key must be there too.
    keys = _WORD.findall("".join(document[at + 1 : at + 2]))[:1]
    for number in source.likest_document(words) if wanted else ():
        has = _words([line := source.lines[number]])
        if (is_exact := has >= {*wanted}) or (wanted[0] in has and "{{" in line):
            shared = near & _around(source.lines, number)
            if is_exact or shared >= {*keys}:
                yield Match(is_exact, len(shared), file, number + 1)


def source_line(document: Sequence[str], at: int, files: Sequence[Path]) -> tuple[Path, int]:
    """Return where a line of a rendered document stands in one of these files."""
    words = _words(document)
    for number in _with_parents(document, at):
        if found := [each for file in files for each in _matches(file, document, number, words)]:
            best = max(found, key=lambda each: each.likeness + _NEIGHBOURS * each.is_exact)
            return best.file, best.line
    return files[0], 1
